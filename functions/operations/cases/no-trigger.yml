options:
  operations:
  - name: backup
    trigger:
      desired: {kind: ConfigMap, name: settings, fieldPath: data.version}
      observed: {apiVersion: v1, kind: ConfigMap, name: settings, fieldPath: data.version}
    phases:
    - {name: backup, runJob: {name: backup}}
documents: |
  {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {version: "1"}}
  ---
  {apiVersion: batch/v1, kind: Job, metadata: {name: backup}, spec: {template: {}}}
observed:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {version: "1"}}
expect:
  documents: "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {version: '1'}}"

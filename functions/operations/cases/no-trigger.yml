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
state: {version: 1, operations: {backup: {desired: "1", revision: 1}}}
expect:
  documents: |
    {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {version: "1"}}
    ---
    apiVersion: kapp.k14s.io/v1alpha1
    kind: Config
    metadata:
      annotations:
        pkgfn.carvel.dev/step-notes: '[{"name":"operation `backup`","withheld":[{"apiVersion":"batch/v1","kind":"Job","namespace":"default","name":"backup"}],"data":{"version":1,"record":{"desired":"1","due":false,"handled":[],"revision":1}}}]'

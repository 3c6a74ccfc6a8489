documents: |
  {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
observed:
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: default}}
expect:
  state: {deployments: 1, services: 0}

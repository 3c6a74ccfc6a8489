options:
  forbiddenKinds: [Pod]
documents: |
  apiVersion: v1
  kind: Pod
  metadata: {name: front}
expect:
  error: the kind Pod is forbidden

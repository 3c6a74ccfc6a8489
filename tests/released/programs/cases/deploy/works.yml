# With nothing to expect, a case passes if the call succeeds.
options:
  forbiddenKinds: [Pod]
documents: |
  apiVersion: v1
  kind: Service
  metadata: {name: front}

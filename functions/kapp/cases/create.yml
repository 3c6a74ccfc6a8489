documents: "{apiVersion: v1, kind: ConfigMap, metadata: {name: conformance}}"
expect:
  changes: [create ConfigMap/conformance]

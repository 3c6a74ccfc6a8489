options: {path: chart}
files:
  chart/Chart.yaml: "{apiVersion: v2, name: chart, version: 1.0.0}"
  chart/templates/map.yaml: |
    kind: ConfigMap
    metadata:
      name: {{ .Release.Name }}-{{ .Values.suffix }}
values: ["suffix: blue"]
expect:
  documents: "{kind: ConfigMap, metadata: {name: test-blue}}"

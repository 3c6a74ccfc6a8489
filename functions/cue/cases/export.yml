options: {paths: [main.cue], inputExpression: "values:", outputExpression: out}
files:
  main.cue: |
    values: count: int
    out: {kind: "ConfigMap", twice: values.count * 2}
values: ["count: 21"]
expect:
  documents: "{kind: ConfigMap, twice: 42}"

options:
  inline:
    paths: {config/a.yml: "name: Åsa\n"}
    pathsFrom: [secretRef: {name: more, directoryPath: private}]
references:
- {kind: Secret, metadata: {name: more}, stringData: {b.yml: "b: 2\n"}}
expect:
  files: {config/a.yml: "name: Åsa\n", private/b.yml: "b: 2\n"}

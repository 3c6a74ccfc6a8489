options:
  inline: |
    items = [{apiVersion = "v1", kind = "ConfigMap", metadata.name = "a"} for _ in range(2)]
expect: {error: repeats ConfigMap a}

options:
  inline: |
    items = [{apiVersion = "v1", kind = "ConfigMap", metadata.name = option("params").values.name}]
documents: "{apiVersion: v1, kind: Service, metadata: {name: web}}"
values: ["name: added"]
expect:
  documents: |
    {apiVersion: v1, kind: Service, metadata: {name: web}}
    ---
    {apiVersion: v1, kind: ConfigMap, metadata: {name: added}}

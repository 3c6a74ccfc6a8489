options: {paths: ["-", config]}
documents: |
  kind: ConfigMap
  data: {}
files:
  config/schema.yml: |
    #@data/values-schema
    ---
    name: world
  config/greet.yml: |
    #@ load("@ytt:data", "data")
    #@ load("@ytt:overlay", "overlay")
    #@overlay/match by=overlay.all
    ---
    data:
      #@overlay/match missing_ok=True
      greeting: #@ "Hej " + data.values.name
values: ["name: Åsa"]
expect:
  documents: "{kind: ConfigMap, data: {greeting: Hej Åsa}}"

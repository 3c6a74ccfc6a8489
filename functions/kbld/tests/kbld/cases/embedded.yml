kind: ConfigMap
data:
  app.json: '{"z": "<a&b>\u2028é", "ref": "in-json@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "image": "no default rule", "n": [1.0, 1e21, 1e-7, 0.5]}'
  broken.json: '{"ref": '
  app.yml: |
    # The comment is lost.
    ref: in-yaml@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    inner.json: '{"ref": "twice@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"}'
    ---
    ---
    - ref: second@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  as-json.yml: '{"ref": "stays-json@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "a": 1}'
  broken.yml: "a: ["
---
apiVersion: kbld.k14s.io/v1alpha1
kind: Config
searchRules:
- keyMatcher: {name: app.json}
  updateStrategy: &json {json: {searchRules: [{keyMatcher: {name: ref}}]}}
- {keyMatcher: {name: broken.json}, updateStrategy: *json}
- keyMatcher: {name: app.yml}
  updateStrategy: &yaml
    yaml:
      searchRules:
      - keyMatcher: {name: ref}
      - {keyMatcher: {path: [inner.json]}, updateStrategy: *json}
- {keyMatcher: {name: as-json.yml}, updateStrategy: *yaml}
- {keyMatcher: {name: broken.yml}, updateStrategy: *yaml}
#=== output
---
data:
  app.json: '{"image":"no default rule","n":[1,1e+21,1e-7,0.5],"ref":"index.docker.io/library/in-json@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa","z":"\u003ca\u0026b\u003e\u2028é"}'
  app.yml: |
    ---
    inner.json: '{"ref":"index.docker.io/library/twice@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"}'
    ref: index.docker.io/library/in-yaml@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    ---
    - ref: index.docker.io/library/second@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  as-json.yml: '{"a":1,"ref":"index.docker.io/library/stays-json@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}'
  broken.json: '{"ref": '
  broken.yml: 'a: ['
kind: ConfigMap
metadata:
  annotations:
    kbld.k14s.io/images: |
      null

options: {imagesAnnotation: false}
documents: |
  {kind: Pod, spec: {containers: [image: web]}}
  ---
  apiVersion: kbld.k14s.io/v1alpha1
  kind: Config
  overrides: [{image: web, newImage: "example.com/web:1", preresolved: true}]
expect:
  documents: "{kind: Pod, spec: {containers: [image: 'example.com/web:1']}}"

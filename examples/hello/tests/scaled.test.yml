values:
  greeting: Hi
  replicas: 3
expect:
  objects:
  - kind: Deployment
    name: hello
    fields:
      spec.replicas: 3
      spec.template.spec.containers[0].image: nginx:1.27
  - kind: ConfigMap
    fields:
      data.index\.html: Hi, world!

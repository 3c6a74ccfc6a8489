apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: hello.example.com.1.0.0
spec:
  refName: hello.example.com
  version: 1.0.0
  # Describes the values to those who install the package.
  valuesSchema:
    openAPIv3:
      type: object
      additionalProperties: false
      properties:
        greeting: {type: string, default: Hello, description: The first word of the page.}
        replicas: {type: integer, default: 1, minimum: 1, description: How many Pods serve it.}
  template:
    spec:
      fetch:
      - function:
          ref: vendir
          options:
            # A published package would name an `imgpkgBundle` here.
            inline:
              paths:
                config/schema.yml: |
                  #@data/values-schema
                  ---
                  greeting: Hello
                  #@schema/validation min=1
                  replicas: 1
                config/hello.yml: |
                  #@ load("@ytt:data", "data")
                  #@ labels = {"app": "hello"}
                  ---
                  apiVersion: v1
                  kind: ConfigMap
                  metadata:
                    name: hello
                  data:
                    index.html: #@ "{}, world!".format(data.values.greeting)
                  ---
                  apiVersion: apps/v1
                  kind: Deployment
                  metadata:
                    name: hello
                  spec:
                    replicas: #@ data.values.replicas
                    selector:
                      matchLabels: #@ labels
                    template:
                      metadata:
                        labels: #@ labels
                      spec:
                        containers:
                        - name: web
                          image: web-server
                          volumeMounts:
                          - {name: pages, mountPath: /usr/share/nginx/html}
                        volumes:
                        - name: pages
                          configMap: {name: hello}
                images.yml: |
                  apiVersion: kbld.k14s.io/v1alpha1
                  kind: Config
                  overrides:
                  # `preresolved` keeps this example offline; without it, kbld pins the tag to its digest.
                  - {image: web-server, newImage: "nginx:1.27", preresolved: true}
      template:
      - function:
          ref: ytt
          name: config
          options:
            paths: [config]
      - function:
          ref: kbld
          options:
            paths: ["-", images.yml]
      deploy:
      - function:
          ref: kapp

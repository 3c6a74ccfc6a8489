# Written by `pkgfn test --update`.
apiVersion: v1
data:
  index.html: Hello, world!
kind: ConfigMap
metadata:
  name: hello
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    kbld.k14s.io/images: |
      - origins:
        - preresolved:
            url: nginx:1.27
        url: nginx:1.27
  name: hello
spec:
  replicas: 1
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
      - image: nginx:1.27
        name: web
        volumeMounts:
        - mountPath: /usr/share/nginx/html
          name: pages
      volumes:
      - configMap:
          name: hello
        name: pages

#@ load("@ytt:data", "data")

#@ def pods(name):
selector:
  matchLabels:
    app: #@ name
template:
  metadata:
    labels:
      app: #@ name
  spec:
    terminationGracePeriodSeconds: 2
    containers:
    - name: #@ name
      image: #@ data.values.image
      command: [sleep, "1000000"]
#@ end

---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: database
spec:
  serviceName: database
  selector: #@ pods("database")["selector"]
  template: #@ pods("database")["template"]

#@ for name, replicas in [("web", 2), ("worker", 1)]:
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: #@ name
  labels: {uses-database: "true"}
spec:
  replicas: #@ replicas
  selector: #@ pods(name)["selector"]
  template: #@ pods(name)["template"]
#@ end

---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
  - port: 80
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
spec:
  defaultBackend:
    service:
      name: web
      port: {number: 80}

#@ load("@ytt:data", "data")
#@ load("pkgfn.star", "pkgfn_image")

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pkgfn-controller
  namespace: #@ data.values.namespace
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pkgfn-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pkgfn-controller
    spec:
      serviceAccountName: pkgfn-controller
      enableServiceLinks: false
      containers:
      - name: controller
        image: #@ pkgfn_image
        args:
        - controller
        - #@ "--namespace=" + data.values.namespace
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          capabilities:
            drop: [ALL]
          seccompProfile:
            type: RuntimeDefault

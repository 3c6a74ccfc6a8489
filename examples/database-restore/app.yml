apiVersion: kappctrl.k14s.io/v1alpha1
kind: App
metadata:
  name: shop
spec:
  serviceAccountName: shop-deployer
  fetch:
  # Stands in for a Git repository or a bundle.
  - inline:
      pathsFrom:
      - configMapRef: {name: shop-config}
  template:
  - ytt:
      valuesFrom:
      - configMapRef: {name: shop-values}
  deploy:
  - function:
      ref: operations
      options:
        operations:
        - name: restore
          trigger:
            desired: {kind: Job, name: restore, fieldPath: "metadata.annotations['example.com/backup-timestamp']"}
          phases:
          - name: stop-traffic
            leaveOut:
            - {kind: Ingress, name: shop}
          - name: stop-workloads
            holdAtZero:
            - {kind: Deployment, labels: {uses-database: "true"}}
          - name: restore
            runJob: {name: restore}
          # Without this phase, the workloads and the Ingress would come back together.
          - name: start-workloads
            release: [stop-workloads]
  - kapp: {}

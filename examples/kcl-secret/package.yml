apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata:
  name: orders.example.com.1.0.0
spec:
  refName: orders.example.com
  version: 1.0.0
  template:
    spec:
      fetch:
      # The README passes --from-dir in place of this.
      - imgpkgBundle: {image: registry.example.com/orders:1.0.0}
      template:
      - ytt: {paths: [config]}
      - function:
          ref: kcl
          options:
            path: kcl
            params: {database: orders}
            observe:
              login: {apiVersion: v1, kind: Secret, name: database-login}
      - kbld: {paths: ["-", images.yml]}
      deploy:
      - kapp: {}

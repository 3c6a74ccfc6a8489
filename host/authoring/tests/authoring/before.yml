# Another kind, with fields that look like steps.
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageRepository
spec:
  fetch:
    git: {url: "https://git.example/repository"}
---
---
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata: {name: shop.example.com.1.0.0}   # aligned
spec:
  template:
    spec:
      fetch:
      # The sources.
      - git: # pinned
          url: 'https://git.example/shop'

          # Not a branch.
          ref: "v1"
        path: shop
      - path: notes
        inline:
          paths:
            note.txt: |+
              # kept

                indented

      template:
      - helmTemplate: {
          path: shop}
      # Between steps.
      -
        ytt:
          paths:
          - '-'   # helm's output
      deploy:
      - kapp: {}  # last

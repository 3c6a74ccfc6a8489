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
      - function:
          ref: vendir
          options:
            git: # pinned
              url: 'https://git.example/shop'

              # Not a branch.
              ref: "v1"
        path: shop
      - path: notes
        function:
          ref: vendir
          options:
            inline:
              paths:
                note.txt: |+
                  # kept

                    indented

      template:
      - function:
          ref: helm
          options: {
            path: shop}
      # Between steps.
      -
        function:
          ref: ytt
          options:
            paths:
            - '-'   # helm's output
      deploy:
      - function:
          ref: kapp
          options: {}  # last

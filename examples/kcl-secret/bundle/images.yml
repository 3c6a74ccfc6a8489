apiVersion: kbld.k14s.io/v1alpha1
kind: Config
overrides:
- {image: orders, newImage: "registry.example.com/orders:1.0.0", preresolved: true}

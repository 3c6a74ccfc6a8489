apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: installer, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: installer, namespace: shop}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: installer, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: installer}
subjects:
- {kind: ServiceAccount, name: installer, namespace: shop}
---
# ytt and pkgfn render this App alike.
apiVersion: kappctrl.k14s.io/v1alpha1
kind: App
metadata: {name: web, namespace: shop}
spec:
  serviceAccountName: installer
  fetch:
  - inline:
      paths:
        config.yml: |
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: web}
          data: {greeting: Hello}
  template:
  - ytt: {}
  deploy:
  - kapp: {}
---
# This one makes the plan `red` large. ytt makes `blue` large too, and pkgfn does not.
apiVersion: kappctrl.k14s.io/v1alpha1
kind: App
metadata: {name: plans, namespace: shop}
spec:
  serviceAccountName: installer
  fetch:
  - inline:
      paths:
        schema.yml: |
          #@data/values-schema
          ---
          plans:
          - name: ""
            limits:
              size: small
        values-1.yml: |
          #@data/values
          ---
          plans:
          - name: red
          - name: blue
        values-2.yml: |
          #@data/values
          ---
          plans:
          #@overlay/match by="name"
          - name: red
            limits:
              size: large
        sizes.yml: |
          #@ load("@ytt:data", "data")
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: sizes}
          data: #@ {plan.name: plan.limits.size for plan in data.values.plans}
  template:
  - ytt: {}
  deploy:
  - kapp: {}

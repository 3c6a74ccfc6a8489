apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop-deployer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shop-deployer
rules:
# The app's resources. ConfigMaps also hold kapp's record and the operation's state.
- {apiGroups: [""], resources: [configmaps, services], verbs: ["*"]}
- {apiGroups: [apps], resources: [deployments, statefulsets], verbs: ["*"]}
- {apiGroups: [batch], resources: [jobs], verbs: ["*"]}
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: ["*"]}
# To see that workloads have stopped, and to report progress.
- {apiGroups: ["", apps], resources: [pods, replicasets], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shop-deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shop-deployer}
subjects:
- {kind: ServiceAccount, name: shop-deployer}

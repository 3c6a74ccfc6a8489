#@ load("@ytt:data", "data")
#@ load("pkgfn.star", "builtins", "image", "repository")

#@ names = [name for name in builtins if name not in data.values.without]

#! Any version of a built-in may run, so that Packages can pin one and an upgrade can keep the old one until it is done.
#@ allowed = [repository(name) for name in names]

---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pkgfn-allow-list
  namespace: #@ data.values.namespace
  labels:
    pkgfn.carvel.dev/allow-list: "true"
data:
  images: #@ "".join([pattern + "\n" for pattern in allowed + list(data.values.allowedImages)])

#@ for/end name in names:
---
apiVersion: data.packaging.carvel.dev/v1alpha2
kind: PackageFunction
metadata:
  name: #@ name
  annotations:
    kapp.k14s.io/change-rule: upsert after upserting pkgfn.carvel.dev/host
spec:
  function: #@ image(name)
  metricsPort: 9464
  #@ has_helpers = name in ["vendir", "kbld"] and len(data.values.credentialHelpers) > 0
  #@ args = ["--helm-version={}".format(data.values.helmVersion)] if name == "helm" and data.values.helmVersion else []
  #@ args += ["--unconfined"] if name in ["helm", "cue", "sops"] and data.values.unconfined else []
  #@ if/end data.values.replicas or name == "sops" or has_helpers or args:
  runtime:
    #@ if/end args:
    args: #@ args
    #@ if/end has_helpers:
    env:
    - name: PKGFN_CREDENTIAL_HELPERS
      value: #@ ",".join(list(data.values.credentialHelpers))
    #@ if/end has_helpers and data.values.registryServiceAccount:
    serviceAccountName: #@ data.values.registryServiceAccount
    #@ if/end data.values.replicas:
    replicas: #@ data.values.replicas
    #@ if/end name == "sops":
    tmpInMemory: true

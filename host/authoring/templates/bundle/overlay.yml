#@ load("@ytt:data", "data")
#@ load("@ytt:overlay", "overlay")

#@overlay/match by=overlay.subset({"kind": "PackageFunction"})
---
metadata:
  name: #@ data.values.name
#@ if/end data.values.runtime:
spec:
  #@overlay/match missing_ok=True
  runtime: #@ data.values.runtime

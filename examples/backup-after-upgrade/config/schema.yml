#@data/values-schema
---
version: "15.4"
#! Any image with a shell.
image: busybox:1.37

#@data/values-schema
---
#! Changing this restores the database to that time.
backupTimestamp: ""
#! Any image with a shell.
image: busybox:1.37

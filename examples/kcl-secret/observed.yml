# Stands in for the Secret that a database operator would make.
apiVersion: v1
kind: Secret
metadata:
  name: database-login
data:
  username: b3JkZXJz
  password: ZXhhbXBsZS1vbmx5

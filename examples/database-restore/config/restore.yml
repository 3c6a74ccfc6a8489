#@ load("@ytt:data", "data")

#! A template: the operations step takes it out of the documents, and puts in one copy for each timestamp.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: restore
  annotations:
    example.com/backup-timestamp: #@ data.values.backupTimestamp
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: restore
        image: #@ data.values.image
        command: [sh, -c, echo "restoring the backup of $TIMESTAMP"; sleep 5]
        env:
        - name: TIMESTAMP
          value: #@ data.values.backupTimestamp

apiVersion: kappctrl.k14s.io/v1alpha1
kind: App
metadata:
  name: shop
spec:
  serviceAccountName: shop-deployer
  fetch:
  - inline:
      paths:
        pkgfn/marker.yml: |
          version: 1
          stage: fetch
          steps:
          - function:
              ref: vendir
              timeout: 5m
              options:
                inline:
                  paths:
                    restore.yml: |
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
                    schema.yml: |
                      #@data/values-schema
                      ---
                      #! Changing this restores the database to that time.
                      backupTimestamp: ""
                      #! Any image with a shell.
                      image: busybox:1.37
                    shop.yml: |
                      #@ load("@ytt:data", "data")

                      #@ def pods(name):
                      selector:
                        matchLabels:
                          app: #@ name
                      template:
                        metadata:
                          labels:
                            app: #@ name
                        spec:
                          terminationGracePeriodSeconds: 2
                          containers:
                          - name: #@ name
                            image: #@ data.values.image
                            command: [sleep, "1000000"]
                      #@ end

                      ---
                      apiVersion: apps/v1
                      kind: StatefulSet
                      metadata:
                        name: database
                      spec:
                        serviceName: database
                        selector: #@ pods("database")["selector"]
                        template: #@ pods("database")["template"]

                      #@ for name, replicas in [("web", 2), ("worker", 1)]:
                      ---
                      apiVersion: apps/v1
                      kind: Deployment
                      metadata:
                        name: #@ name
                        labels: {uses-database: "true"}
                      spec:
                        replicas: #@ replicas
                        selector: #@ pods(name)["selector"]
                        template: #@ pods(name)["template"]
                      #@ end

                      ---
                      apiVersion: v1
                      kind: Service
                      metadata:
                        name: web
                      spec:
                        selector: {app: web}
                        ports:
                        - port: 80
                      ---
                      apiVersion: networking.k8s.io/v1
                      kind: Ingress
                      metadata:
                        name: shop
                      spec:
                        defaultBackend:
                          service:
                            name: web
                            port: {number: 80}
        ../this step needs pkgfn in kapp-controller: ""
  template:
  - ytt:
      fileMarks:
      - this step needs pkgfn in kapp-controller
      inline:
        paths:
          pkgfn/marker.yml: |
            version: 1
            stage: template
            steps:
            - function:
                ref: ytt
                timeout: 5m
                options:
                  valuesFrom:
                  - secretRef:
                      name: shop-values
            secrets:
            - shop-values
        pathsFrom:
        - secretRef:
            name: shop-values
            directoryPath: pkgfn/secrets/shop-values
      valuesFrom:
      - path: .
      - downwardAPI:
          items:
          - name: metadata
            fieldPath: metadata
  - ytt:
      fileMarks:
      - this step needs pkgfn in kapp-controller
      inline:
        paths:
          pkgfn/marker.yml: |
            version: 1
            stage: deploy
            steps:
            - function:
                ref: operations
                options:
                  operations:
                  - name: restore
                    trigger:
                      desired:
                        kind: Job
                        name: restore
                        fieldPath: metadata.annotations['example.com/backup-timestamp']
                    phases:
                    - name: stop-traffic
                      leaveOut:
                      - kind: Ingress
                        name: shop
                    - name: stop-workloads
                      holdAtZero:
                      - kind: Deployment
                        labels:
                          uses-database: "true"
                    - name: restore
                      runJob:
                        name: restore
                    - name: start-workloads
                      release:
                      - stop-workloads
            - kapp:
                inspect: {}
      valuesFrom:
      - path: .
      - downwardAPI:
          items:
          - name: metadata
            fieldPath: metadata
  deploy:
  - kapp:
      delete:
        rawOptions:
        - --filter-age=needs-pkgfn
      inspect:
        rawOptions:
        - --filter-age=needs-pkgfn
  syncPeriod: 24h

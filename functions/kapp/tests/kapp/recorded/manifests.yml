# Objects that a server changes in awkward ways. `NS` stands for the namespace.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    kapp.k14s.io/update-strategy: always-replace
    kapp.k14s.io/versioned-explicit-ref.settings: "{apiVersion: v1, kind: ConfigMap, name: settings}"
spec:
  selector:
    matchLabels: {role: web}
  template:
    metadata:
      creationTimestamp: null
      labels: {role: web}
    spec:
      containers:
      - name: web
        image: registry.test/web:1
        args: []
        env:
        - {name: EMPTY, value: ""}
        envFrom:
        - configMapRef: {name: settings}
        resources:
          limits: {cpu: 0.5, memory: 1000000000}
      volumes:
      - name: keys
        secret: {secretName: keys}
status: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations:
    kapp.k14s.io/versioned: ""
    kapp.k14s.io/versioned-keep-original: ""
data:
  page: "<b>fish & chips</b>"
---
apiVersion: v1
kind: Secret
metadata:
  name: keys
  annotations:
    kapp.k14s.io/versioned: ""
stringData:
  sentence: This sentence is long enough that a printer which folds its lines at eighty columns has to fold it, twice over if it goes on for this much longer.
  quoted: "a: colon makes this one quoted, and it too is long enough to be folded at the eightieth column"
  lines: "one\n  two\n\n"
  tabbed: "a\ttab makes this one double-quoted, and it too is long enough to be folded near the eightieth column"
  key10: "yes"
  key9: "1e3"
  accents: "déjà vu ✓"
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  clusterIP: None
  selector: {role: web}
  ports:
  - port: 80
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
imagePullSecrets:
- name: keys
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    kapp.k14s.io/update-strategy: always-replace
spec:
  suspend: true
  manualSelector: true
  selector:
    matchLabels: {role: migrate}
  template:
    metadata:
      labels: {role: migrate}
    spec:
      restartPolicy: Never
      containers:
      - {name: migrate, image: registry.test/migrate:1}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.NS.test}
spec:
  group: NS.test
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              bytes: {type: integer, default: 5000000}
              huge: {type: integer, maximum: 9223372036854775807}
              "odd/key:with~marks": {type: array, items: {type: number}, default: [1.5, 2]}
---
apiVersion: NS.test/v1
kind: Gadget
metadata: {name: one}
spec:
  pruned: {big: 12345678, small: 0.00001, nothing: null}

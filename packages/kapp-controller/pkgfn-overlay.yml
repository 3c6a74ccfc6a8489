#! Adds the pkgfn bridge to kapp-controller's Deployment, and function steps to its App CRD, and keeps its Package API
#! up without the host. It can be applied again to its own output.

#@ load("@ytt:overlay", "overlay")
#@ load("pkgfn.star", "pkgfn_image", "pkgfn_namespace")
#@ load("pkgfn.star", "pkgfn_log_format", "pkgfn_memory_limit")

#@ def restricted():
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
runAsNonRoot: true
capabilities:
  drop: [ALL]
seccompProfile:
  type: RuntimeDefault
#@ end

#@overlay/match by=overlay.subset({"kind": "Deployment", "metadata": {"name": "kapp-controller"}})
---
metadata:
  #! kapp then keeps the order of an upgrade: the controller, the host, and the functions last.
  #@overlay/match missing_ok=True
  annotations:
    #@overlay/match missing_ok=True
    kapp.k14s.io/change-group.pkgfn: pkgfn.carvel.dev/host
    #@overlay/match missing_ok=True
    kapp.k14s.io/change-rule.pkgfn: upsert after upserting pkgfn.carvel.dev/controller
spec:
  template:
    spec:
      #@overlay/match missing_ok=True
      initContainers:
      #@overlay/match by="name", missing_ok=True
      #@overlay/replace or_add=True
      - name: pkgfn-link
        image: #@ pkgfn_image
        args: [link, --copy, /pkgfn/bin]
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 256Mi}
        securityContext: #@ restricted()
        volumeMounts:
        - {name: pkgfn-bin, mountPath: /pkgfn/bin}

      containers:
      #@ for/end name in ["kapp-controller", "kapp-controller-sidecarexec"]:
      #@overlay/match by="name"
      - name: #@ name
        env:
        #! The bridge first, and then the image's own PATH.
        #@overlay/match by="name", missing_ok=True
        - {name: PATH, value: "/pkgfn/bin:/:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        #@overlay/match by="name", missing_ok=True
        - {name: PKGFN_HOST, value: "unix:/pkgfn/run/host.sock"}
        volumeMounts:
        #@overlay/match by="name", missing_ok=True
        - {name: pkgfn-bin, mountPath: /pkgfn/bin, readOnly: true}
        #@overlay/match by="name", missing_ok=True
        - {name: pkgfn-run, mountPath: /pkgfn/run, readOnly: true}

      #! It shares files and a socket with the other two, so all three must run as one user.
      #@overlay/match by="name", missing_ok=True
      #@overlay/replace or_add=True
      - name: pkgfn-host
        image: #@ pkgfn_image
        args:
        - host
        - --listen=unix:/pkgfn/run/host.sock
        - #@ "--functions-namespace=" + pkgfn_namespace
        - --metrics-address=0.0.0.0:9464
        - #@ "--log-format=" + pkgfn_log_format
        env:
        - {name: KAPPCTRL_MEM_TMP_DIR, value: /etc/kappctrl-mem-tmp}
        - name: KAPPCTRL_SYSTEM_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: PKGFN_MEMORY_LIMIT_MIB
          valueFrom:
            resourceFieldRef: {resource: limits.memory, divisor: 1Mi}
        ports:
        - {name: pkgfn-metrics, containerPort: 9464, protocol: TCP}
        startupProbe:
          httpGet: {path: /healthz, port: pkgfn-metrics}
          periodSeconds: 1
          failureThreshold: 120
        readinessProbe:
          httpGet: {path: /healthz, port: pkgfn-metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: pkgfn-metrics}
          periodSeconds: 20
          timeoutSeconds: 10
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          limits:
            memory: #@ pkgfn_memory_limit
        securityContext: #@ restricted()
        volumeMounts:
        - {name: template-fs, mountPath: /etc/kappctrl-mem-tmp}
        - {name: pkgfn-run, mountPath: /pkgfn/run}
        - {name: pkgfn-tmp, mountPath: /tmp}

      volumes:
      #@ for/end name in ["pkgfn-bin", "pkgfn-run"]:
      #@overlay/match by="name", missing_ok=True
      - name: #@ name
        emptyDir: {}
      #! Large trees spill here, and can have what sops has decrypted.
      #@overlay/match by="name", missing_ok=True
      #@overlay/replace or_add=True
      - name: pkgfn-tmp
        emptyDir: {medium: Memory}

#! A host that is down makes the whole Pod unready, which would take it out of the Service of the Package API.
#@overlay/match by=overlay.subset({"kind": "Service", "metadata": {"name": "packaging-api"}}), expects="0+"
---
spec:
  #@overlay/match missing_ok=True
  publishNotReadyAddresses: true

#@overlay/match by=overlay.subset({"kind": "CustomResourceDefinition", "metadata": {"name": "apps.kappctrl.k14s.io"}}), expects="0+"
---
spec:
  versions:
  #@overlay/match by=overlay.all, expects="1+"
  - schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              #@ for stage in ["fetch", "template", "deploy"]:
              #@yaml/text-templated-strings
              (@= stage @):
                items:
                  properties:
                    #@overlay/match missing_ok=True
                    #@overlay/replace or_add=True
                    function:
                      description: A step that calls a function. pkgfn's webhook compiles it before the App is stored.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      #! Validation follows the webhook. kapp-controller would erase a step that was stored as it is.
                      x-kubernetes-validations:
                      - rule: "false"
                        message: pkgfn's webhook is not installed; install it, or run `pkgfn compile` on the App
              #@ end

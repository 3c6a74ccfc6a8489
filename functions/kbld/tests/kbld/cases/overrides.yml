kind: Pod
metadata: {name: shop, annotations: {other: kept}}
images:
- image: web
- image: web
- image: registry.test/db:14
- image: registry.test/db@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
- image: registry.test/cache:7
- image: moved
---
apiVersion: kbld.k14s.io/v1alpha1
kind: Config
minimumRequiredVersion: 0.31
unknownField: ignored
sources:
- {image: unused, path: ., docker: {build: {pull: true}}}
destinations:
- {image: unused, newImage: registry.test/unused}
overrides:
- {image: web, newImage: "taken as it is", preresolved: true, origins: [{local: {path: /src}}]}
- {image: web, newImage: too-late, preresolved: true}
- {imageRepo: registry.test/db, newImage: mirror.test/db@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb, preresolved: true}
- {image: "registry.test/db:14", newImage: too-late, preresolved: true}
- {image: moved, newImage: "acme/moved:1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", preresolved: null}
---
apiVersion: kbld.k14s.io/v1alpha1
kind: ImageOverrides
Overrides:
- {Image: "registry.test/cache:7", newimage: mirror.test/cache@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, preResolved: true}
#=== output
---
images:
- image: taken as it is
- image: taken as it is
- image: mirror.test/db@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
- image: mirror.test/db@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
- image: mirror.test/cache@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
- image: index.docker.io/acme/moved@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
kind: Pod
metadata:
  annotations:
    kbld.k14s.io/images: |
      - origins:
        - preresolved:
            url: mirror.test/cache@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
        url: mirror.test/cache@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
      - origins:
        - preresolved:
            url: mirror.test/db@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
        url: mirror.test/db@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
      - origins:
        - local:
            path: /src
        - preresolved:
            url: taken as it is
        url: taken as it is
    other: kept
  name: shop

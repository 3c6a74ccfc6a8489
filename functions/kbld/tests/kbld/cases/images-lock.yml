kind: Pod
containers: [{image: "web:1"}, {image: built}, {image: again}]
---
apiVersion: imgpkg.carvel.dev/v1alpha1
kind: ImagesLock
images:
- image: web:1@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  annotations:
    kbld.carvel.dev/id: web:1
    kbld.carvel.dev/origins: |
      - resolved: {url: "web:1", tag: 1}
      - platformSelected: {index: web@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb, os: linux}
- image: registry.test/built@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
  annotations:
    kbld.carvel.dev/id: built
    kbld.carvel.dev/origins: |
      - local: {path: /src}
      - git: {remoteURL: "git@git.test:acme/built", sha: abc, tags: [v1]}
      - tagged: {tags: [latest]}
      - fromTheFuture: {a: 1}
- image: registry.test/again@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  annotations:
    kbld.carvel.dev/id: again
    kbld.carvel.dev/origins: "- preresolved: {url: registry.test/again@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}"
#=== output
---
containers:
- image: index.docker.io/library/web@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
- image: registry.test/built@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
- image: registry.test/again@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
kind: Pod
metadata:
  annotations:
    kbld.k14s.io/images: |
      - origins:
        - resolved:
            tag: "1"
            url: web:1
        - platformSelected:
            index: web@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
            os: linux
        - preresolved:
            url: index.docker.io/library/web@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
        url: index.docker.io/library/web@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
      - origins:
        - preresolved:
            url: registry.test/again@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
        url: registry.test/again@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
      - origins:
        - local:
            path: /src
        - git:
            dirty: false
            remoteURL: git@git.test:acme/built
            sha: abc
            tags:
            - v1
        - tagged:
            tags:
            - latest
        - {}
        - preresolved:
            url: registry.test/built@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
        url: registry.test/built@sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb

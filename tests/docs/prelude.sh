# Comes before each page's commands. tests/e2e/docs.rs sets:
#   REGISTRY, BASE_IMAGE   a registry, and an image in it
#   SSH_PORT               an SSH server
#   SERVER                 a template function's server
#   SERVER_TLS, HOST_TLS   certificates of one authority
set -E
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
trap 'trap "" TERM; kill -TERM 0' EXIT
cp "$KUBECONFIG" kubeconfig
export KUBECONFIG=$HOME/kubeconfig
mkdir tmp

# The checks that pages.toml names.
if_on_path() {
  if command -v "$1" >/dev/null; then
    "$@"
  else
    printf '`%s` is not on PATH, so its commands in the docs were not checked\n' "$1" >>"$SKIPS"
  fi
}
parse() {
  local words=()
  while [[ $# -gt 0 && $1 != -- ]]; do words+=("$1") && shift; done
  if_on_path "${words[@]}" --help "$@" >/dev/null
}
exists() { [[ -x $CHECKOUT/$1 ]] && bash -n "$CHECKOUT/$1"; }

# Runs a command, which must print the pattern on stdin, and must fail only if that has an error. Where a page defines
# `meanwhile`, `kubectl get` is tried again, since a reader would wait for a controller.
shows() {
  local pattern printed failed deadline=$((SECONDS + 120))
  pattern=$(cat)
  while :; do
    failed=0
    printed=$(trap - ERR; eval "$1" 2>&1 </dev/null | sed -E 's/([^ ]) +/\1 /g; s/ +$//') || failed=1
    [[ $printed == $pattern && $failed == $(grep -cm1 '^\*\?error:' <<<"$pattern") ]] && return
    [[ $1 == kubectl*' get '* && $(type -t meanwhile) && $SECONDS -lt $deadline ]] || break
    meanwhile
  done
  printf '$ %s\n%s\n--- it failed: %s; the page shows:\n%s\n' "$1" "$printed" "$failed" "$pattern" >&2
  return 1
}

await_server() {
  until if [[ $1 == unix:* ]]; then [[ -S ${1#unix:} ]]; else (: <>"/dev/tcp/${1/://}") 2>/dev/null; fi; do
    kill -0 $!
    sleep 0.1
  done
}

# What pages take as given.
namespace() {
  kubectl create namespace "$1"
  kubectl config set-context --current --namespace "$1"
}
# Usage: define GROUP/VERSION KIND PLURAL
define() {
  kubectl apply -f - <<EOF
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: $3.${1%/*}}
spec:
  group: ${1%/*}
  names: {kind: $2, plural: $3}
  scope: Namespaced
  versions:
  - {name: ${1#*/}, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
EOF
  kubectl wait --for=condition=Established "crd/$3.${1%/*}"
}
installed() {
  pkgfn install --crds | kubectl apply -f -
  kubectl wait --for=condition=Established crd --all
  pkgfn install --repository "$REGISTRY/team" | kubectl apply -f -
}
# Puts the server at a path, as a script: a release of it is quick, and needs a base image.
built() {
  mkdir -p "$(dirname "$1")"
  printf '#!/bin/sh\nexec "%s" "$@"\n' "$SERVER" >"$1"
  chmod +x "$1"
}
# With a small program for each binary, and empty parts, so that nothing is compiled or downloaded.
build_images() {
  mkdir -p binaries cache/{amd64,arm64}/{certificates,libc,git,git-lfs,helm3,helm4,cue,sops}
  for name in pkgfn{,-vendir,-ytt,-kbld,-kapp,-helm,-sops,-cue,-operations,-flux-source}; do cp /bin/true "binaries/$name"; done
  "$CHECKOUT/packages/images/build" "$@" --binaries binaries --cache cache
}
bundle() {
  mkdir -p bundle/.imgpkg
  echo '{apiVersion: imgpkg.carvel.dev/v1alpha1, kind: ImagesLock, images: []}' >bundle/.imgpkg/images.yml
}
package_build() {
  cat >package-build.source.yml <<EOF
apiVersion: kctrl.carvel.dev/v1alpha1
kind: PackageBuild
metadata: {name: shop.example.com}
spec: {template: {spec: {app: {spec: {template: [function: {ref: ytt, timeout: 1m}], deploy: [kapp: {}]}}}}}
EOF
}
# As much of kapp-controller's release as pkgfn's overlay needs.
release() {
  cat >release.yml <<EOF
apiVersion: v1
kind: Namespace
metadata: {name: kapp-controller}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kapp-controller, namespace: kapp-controller}
spec:
  selector: {matchLabels: {app: kapp-controller}}
  template:
    metadata: {labels: {app: kapp-controller}}
    spec:
      serviceAccount: kapp-controller-sa
      containers:
      - {name: kapp-controller, image: kapp-controller, env: [], volumeMounts: []}
      - {name: kapp-controller-sidecarexec, image: kapp-controller, env: [], volumeMounts: []}
      volumes: [{name: template-fs, emptyDir: {}}]
EOF
}

#!/bin/sh
# Runs a command with the fixed paths that kapp-controller has in its Pod. It needs a mount namespace of its own.
# Usage: unshare --map-root-user --mount pod.sh FOLDER COMMAND...
set -eu
pod=$1
shift

# Each becomes a writable folder of links to what was there.
for top in etc home run; do
  mkdir -p "$pod/$top"
  mount --rbind "/$top" "$pod/$top"
  mount -t tmpfs tmpfs "/$top"
  find "$pod/$top" -mindepth 1 -maxdepth 1 ! -name pki ! -name kapp-controller ! -name secrets -exec ln -s -t "/$top" {} +
done
mkdir -p /etc/pki/tls/certs /home/kapp-controller /run/secrets/kubernetes.io
: >/etc/pki/tls/certs/ca-bundle.crt.orig
ln -s "$pod/account" /run/secrets/kubernetes.io/serviceaccount
exec "$@"

#!/usr/bin/env bash
# Builds a stand-in for each image that docker-compose.yaml and deploy/Dockerfile start from, out of programs on this
# machine, so that both can be tested with no registry. Each has what the real image is relied on to have, and no more.
#
# The stand-in for the Rust image does not compile: its `cargo` hands over the binaries from the folder $1.
set -euo pipefail

built=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/root

libraries() {
  # A position-independent Go program needs the loader, although ldd calls it static.
  { ldd "$1" 2>/dev/null || true; ldd /bin/sh | grep /ld-; } | grep -o '/[^ ]*' | sort -u | xargs -r cp -L --parents -t "$root"
}

program() {
  local name
  for name in "$@"; do
    cp -L "$(command -v "$name")" "$root/usr/local/bin/"
    libraries "$(command -v "$name")"
  done
}

shell() {
  local applet
  program busybox
  for applet in $(busybox --list); do
    ln -s /usr/local/bin/busybox "$root/bin/$applet"
  done
}

begin() {
  rm -rf "$root"
  mkdir -p "$root"/{bin,usr/local/bin,etc,tmp}
}

finish() {
  tar -C "$root" -c . | docker import --change 'ENV PATH=/usr/local/bin:/bin' "${@:2}" - "trueup-stand-in/$1" >/dev/null
}

begin
shell
mkdir "$root/built"
for name in trueup trueup-watcher trueup-differ trueup-applier trueup-gateway; do
  strip -o "$root/built/$name" "$built/$name"
done
printf '#!/bin/sh\nmkdir -p target && ln -s /built target/release\n' >"$root/usr/local/bin/cargo"
chmod +x "$root/usr/local/bin/cargo"
finish builder

begin
libraries "$built/trueup"
finish runtime
shell
finish shell
program nats-server
finish nats

begin
shell
program jaeger-all-in-one
finish jaeger --change 'CMD ["jaeger-all-in-one"]'

begin
program etcd etcdctl
finish etcd

for name in kube-apiserver kube-controller-manager; do
  begin
  program "$name"
  finish "$name"
done

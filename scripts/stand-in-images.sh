#!/usr/bin/env bash
# Builds a stand-in for each image that docker-compose.yaml and deploy/Dockerfile start from, out of programs on this
# machine, so that both can be tested with no registry. Each has what the real image is relied on to have, and no more.
#
# The stand-in for the Rust image does not compile: its `cargo` hands over the binaries from the folder $1.
# Likewise, the `apt-get` of the renderer's base hands over this machine's git, ssh, gpg and certificates.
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

# git looks for its helpers where it was built to find them.
git_with_helpers() {
  local helpers name
  helpers=$(git --exec-path)
  program git
  mkdir -p "$root$helpers"
  ln -s /usr/local/bin/git "$root$helpers/git"
  for name in git-remote-http git-remote-https; do
    cp -L "$helpers/$name" "$root$helpers/"
    libraries "$helpers/$name"
  done
}

certificates() {
  cp -L --parents -t "$root" /etc/ssl/certs/ca-certificates.crt
}

# Keeps what the command after $1 adds out of sight, until `apt-get` is asked for the package $1.
package() {
  local root=$root/packages/$1
  mkdir -p "$root/usr/local/bin"
  "${@:2}"
}

begin() {
  rm -rf "$root"
  mkdir -p "$root"/{bin,usr/local/bin,etc,tmp}
  chmod 1777 "$root/tmp"
}

finish() {
  tar -C "$root" -c . | docker import --change 'ENV PATH=/usr/local/bin:/bin' "${@:2}" - "trueup-stand-in/$1" >/dev/null
}

begin
shell
mkdir "$root/built"
for name in trueup trueup-watcher trueup-differ trueup-applier trueup-gateway trueup-fetcher trueup-renderer; do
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
libraries "$built/trueup-renderer"
shell
package git git_with_helpers
package openssh-client program ssh ssh-keygen
package gpg program gpg
package ca-certificates certificates
cat >"$root/usr/local/bin/apt-get" <<'END'
#!/bin/sh -e
for word; do
  case $word in
    update | install | --*) ;;
    *) cd "/packages/$word" && find . ! -type d | while read -r file; do [ -e "/$file" ] || cp -a --parents "$file" /; done ;;
  esac
done
END
chmod +x "$root/usr/local/bin/apt-get"
finish tools

for path in app/kustomize usr/bin/helm usr/local/bin/sops ko-app/cosign; do
  begin
  install -D "$(command -v "${path##*/}")" "$root/$path"
  finish "${path##*/}"
done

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

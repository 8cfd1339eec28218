# shellcheck shell=bash
# Finds or installs the servers that the demo and the tests run. Each comes from PATH, else from a package manager that
# is present, else from its makers' release, checked against the checksum that they publish.

kubernetes_version=1.34.3
# The chart's minimum.
oldest_kubernetes_version=1.30.3
etcd_conda_version=3.4.16
etcd_release_version=3.6.5
nats_release_version=2.11.15
helm_version=4.2.0
grpcurl_version=1.9.3
prometheus_release_version=3.5.0
buf_version=1.66.0
kustomize_version=5.8.1
gitea_version=1.25.5
sops_version=3.13.1
cosign_version=3.0.4
oras_version=1.2.3
flux_version=2.8.8
coredns_version=1.8.4

# The programs look here too, after PATH.
tools=${TRUEUP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/trueup}

fail() {
  echo "dev: $*" >&2
  exit 2
}

have() {
  PATH=$PATH:$tools/bin:/usr/sbin command -v "$1" >/dev/null
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum "$1"; else shasum -a 256 "$1"; fi | cut -d' ' -f1
}

apt_install() {
  local run=()
  command -v apt-get >/dev/null || return 1
  [[ $EUID == 0 ]] || run=(sudo -n)
  "${run[@]}" apt-get update -qq >&2 && "${run[@]}" apt-get install -y -qq "$@" >&2
}

# Installs the packages $2 in an environment named $1, and links the programs that follow.
from_conda() {
  local conda name environment=$tools/$1 packages
  read -ra packages <<<"$2"
  shift 2
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  if [[ ! -f $environment/complete ]]; then
    echo "dev: installing ${packages[*]} in $tools" >&2
    rm -rf "$environment"
    "$conda" create -y -q -p "$environment" --override-channels -c conda-forge "${packages[@]}" >&2 || return 1
    touch "$environment/complete"
  fi
  for name in "$@"; do
    ln -sf "$environment/bin/$name" "$tools/bin/$name"
  done
}

# Unpacks the programs of the distribution's package $1 instead of installing it, which would start a server too.
from_apt() {
  unpack_from_apt "$1" && mv "$scratch/$1.unpacked"/usr/*bin/* "$tools/bin/"
}

unpack_from_apt() {
  command -v apt-get >/dev/null || return 1
  local lists=(-o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache" -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$scratch/lists/partial" "$scratch/cache/archives/partial"
  echo "dev: installing $1 in $tools" >&2
  apt-get "${lists[@]}" update -qq >&2 &&
    (cd "$scratch" && apt-get "${lists[@]}" download -qq "$1" >&2 && dpkg-deb -x "$1"_*.deb "$1.unpacked")
}

# It sets one process's clock wrong. It lies among the programs, since that is where the tests look.
install_faketime() {
  unpack_from_apt libfaketime && install "$scratch"/libfaketime.unpacked/usr/lib/*/faketime/libfaketimeMT.so.1 "$tools/bin/"
}

# Its package would start a server on all addresses, so it is unpacked. The libraries that it needs come along.
install_sshd() {
  local package
  rm -rf "$tools/sshd" && mkdir -p "$tools/sshd"
  for package in openssh-server libwrap0 libwtmpdb0; do
    # Only Debian 13 has the last.
    unpack_from_apt "$package" 2>/dev/null || [[ $package == libwtmpdb0 ]] || return 1
    cp -R "$scratch/$package.unpacked/usr" "$tools/sshd/" 2>/dev/null || [[ $package == libwtmpdb0 ]]
  done
  install scripts/unpacked-sshd.sh "$tools/bin/sshd"
  # Run by root, it needs a user to drop to.
  [[ $EUID != 0 ]] || id sshd &>/dev/null || useradd --system --no-create-home --shell /usr/sbin/nologin sshd
}

# Prints a PATH with the servers of the oldest Kubernetes that the chart allows, and a kubectl that has the cases' flags.
oldest_kubernetes() {
  local name=kubernetes-$oldest_kubernetes_version
  from_conda "$name" "kubernetes-server=$oldest_kubernetes_version" || fail "this needs micromamba, and conda-forge's $name"
  from_conda kubectl "kubernetes-client=$kubernetes_version" || fail "this needs conda-forge's kubernetes-client"
  echo "$tools/kubectl/bin:$tools/$name/bin"
}

# Downloads $1 into the scratch folder, and checks it against the list of checksums at $2.
download() {
  local file=$scratch/${1##*/}
  echo "dev: downloading $1" >&2
  { curl -fsSL --retry 2 -o "$file" "$1" && curl -fsSL --retry 2 -o "$file.sums" "$2"; } ||
    fail "cannot download $1; put the program on PATH by hand, or install micromamba"
  grep -q "^$(sha256 "$file")" "$file.sums" || fail "$1 does not match the checksum that its makers publish"
}

from_release() {
  local os=linux arch url sums member=
  case "$(uname -sm) $1" in
    'Linux x86_64 '*) arch=amd64 ;;
    'Linux aarch64 '*) arch=arm64 ;;
    'Darwin x86_64 nats-server') os=darwin arch=amd64 ;;
    'Darwin arm64 nats-server') os=darwin arch=arm64 ;;
    *) fail "there is no release of $1 for $(uname -sm); put it on PATH, or install micromamba" ;;
  esac
  case $1 in
    etcd | etcdctl)
      member=etcd-v$etcd_release_version-linux-$arch
      url=https://github.com/etcd-io/etcd/releases/download/v$etcd_release_version/$member.tar.gz
      sums=${url%/*}/SHA256SUMS
      ;;
    nats-server)
      member=nats-server-v$nats_release_version-$os-$arch
      url=https://github.com/nats-io/nats-server/releases/download/v$nats_release_version/$member.tar.gz
      sums=${url%/*}/SHA256SUMS
      ;;
    buf)
      member=buf/bin
      url=https://github.com/bufbuild/buf/releases/download/v$buf_version/buf-Linux-$(uname -m).tar.gz
      sums=${url%/*}/sha256.txt
      ;;
    helm)
      member=linux-$arch
      url=https://get.helm.sh/helm-v$helm_version-$member.tar.gz
      sums=$url.sha256sum
      ;;
    kustomize)
      url=https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v$kustomize_version/kustomize_v${kustomize_version}_linux_$arch.tar.gz
      sums=${url%/*}/checksums.txt
      ;;
    prometheus | promtool)
      member=prometheus-$prometheus_release_version.linux-$arch
      url=https://github.com/prometheus/prometheus/releases/download/v$prometheus_release_version/$member.tar.gz
      sums=${url%/*}/sha256sums.txt
      ;;
    grpcurl)
      url=https://github.com/fullstorydev/grpcurl/releases/download/v$grpcurl_version/grpcurl_${grpcurl_version}_linux_${arch/amd64/x86_64}.tar.gz
      sums=${url%/*}/grpcurl_${grpcurl_version}_checksums.txt
      ;;
    chromedriver) fail "the test of the web page needs Chromium and chromedriver; install them" ;;
    git | ssh) fail "following Git needs $1; put it on PATH" ;;
    sops | cosign) fail "this needs $1; put it on PATH, or install micromamba" ;;
    openssl | libfaketimeMT.so.1 | gitea | sshd | age-keygen | oras | flux | docker-registry | nginx | coredns | cni | gpg) fail "the tests need $1; put it on PATH" ;;
    *)
      url=https://dl.k8s.io/release/v$kubernetes_version/bin/linux/$arch/$1
      sums=$url.sha256
      ;;
  esac
  download "$url" "$sums"
  [[ -z $member ]] || tar -C "$scratch" -xzf "$scratch/${url##*/}" "$member/$1"
  [[ $1 != grpcurl && $1 != kustomize ]] || tar -C "$scratch" -xzf "$scratch/${url##*/}" "$1"
  # From 3.6 on, it takes this second program to restore a snapshot.
  [[ $1 != etcdctl ]] || tar -C "$tools/bin" --strip-components=1 -xzf "$scratch/${url##*/}" "$member/etcdutl"
  chmod +x "$scratch/$member/$1"
  mv "$scratch/$member/$1" "$tools/bin/"
}

# Installs the servers, and the programs that are named besides.
install_tools() {
  install_programs etcd kube-apiserver kube-controller-manager kubectl nats-server git kustomize "$@"
}

install_programs() (
  local name kubernetes="kubernetes-server=$kubernetes_version kubernetes-client=$kubernetes_version etcd=$etcd_conda_version"
  mkdir -p "$tools/bin"
  scratch=$(mktemp -d "$tools/scratch.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  for name in "$@"; do
    have "$name" || [[ -d $tools/bin/$name ]] || case $name in
      nats-server) from_apt nats-server ;;
      buf) from_conda buf "buf=$buf_version" buf ;;
      helm) from_conda helm "kubernetes-helm=$helm_version" helm ;;
      grpcurl) from_conda grpcurl "grpcurl=$grpcurl_version" grpcurl ;;
      # Up to Debian 12, promtool comes with prometheus.
      prometheus | promtool) from_apt "$name" ;;
      kustomize) from_conda kustomize "kustomize=$kustomize_version" kustomize ;;
      gitea) from_conda gitea "gitea=$gitea_version" gitea ;;
      sops | age-keygen) from_conda sops "go-sops=$sops_version age" sops age-keygen ;;
      cosign) from_conda cosign "cosign=$cosign_version" cosign ;;
      oras) from_conda oras "oras=$oras_version" oras ;;
      flux) from_conda flux "flux=$flux_version" flux ;;
      cni) unpack_from_apt containernetworking-plugins && mv "$scratch"/container*.unpacked/usr/lib/cni "$tools/bin/" ;;
      coredns) from_conda coredns "coredns=$coredns_version" coredns ;;
      docker-registry | nginx) from_apt "$name" ;;
      gpg) apt_install gpg gpg-agent ;;
      git | openssl) apt_install "$name" ;;
      ssh) apt_install openssh-client ;;
      sshd) install_sshd ;;
      libfaketimeMT.so.1) install_faketime ;;
      chromedriver) apt_install --no-install-recommends chromium chromium-driver ;;
      *) from_conda kubernetes "$kubernetes" "$name" ;;
    esac || from_release "$name"
  done
)

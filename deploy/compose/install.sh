#!/bin/sh
# Writes the kubeconfigs, and installs trueup in the cluster that the services are to use.
set -eu
cd /credentials

# Tries a command for two minutes, and shows its output only the last time.
patiently() {
  for _ in $(seq 120); do
    ! "$@" >/dev/null 2>&1 || return 0
    sleep 1
  done
  "$@"
}

kubeconfig() {
  cat <<END
apiVersion: v1
kind: Config
current-context: compose
contexts: [{name: compose, context: {cluster: compose, user: admin}}]
users: [{name: admin, user: {token: "$(cut -d, -f1 control-plane/tokens.csv)"}}]
clusters: [{name: compose, cluster: {server: "$1", certificate-authority-data: $(base64 <control-plane/apiserver.crt | tr -d '\n')}}]
END
}

patiently test -s control-plane/apiserver.key
kubeconfig https://kubernetes:6443 >control-plane/kubeconfig
(umask 077 && kubeconfig "https://127.0.0.1:$API_PORT" >/host/kubeconfig)
chown -R "$(stat -c %u:%g /setup)" /host

export KUBECONFIG=/credentials/control-plane/kubeconfig
[ ! -s /own-kubeconfig ] || KUBECONFIG=/own-kubeconfig
for service in watcher applier gateway fetcher; do
  cat "$KUBECONFIG" >"$service/kubeconfig"
done
patiently trueup install

# The example never goes into a cluster of the user's.
if [ -s /own-kubeconfig ]; then
  echo "trueup is installed in the cluster that TRUEUP_KUBECONFIG names."
else
  trueup grant -n example
  trueup status shop -n example >/dev/null 2>&1 || trueup apply shop -n example -f /example --wait=none
  echo "Try: export KUBECONFIG=.compose/kubeconfig; kubectl get bundles -A"
  echo "The web page takes the token from: kubectl create token trueup -n example"
fi

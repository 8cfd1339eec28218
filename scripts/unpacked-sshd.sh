#!/usr/bin/env bash
# Runs the sshd that `./dev` has unpacked beside its other tools.
set -euo pipefail
root=$(dirname "$0")/../sshd/usr
flags=()
[[ ! -x $root/lib/openssh/sshd-session ]] || flags+=(-o "SshdSessionPath=$root/lib/openssh/sshd-session")
[[ ! -x $root/lib/openssh/sshd-auth ]] || flags+=(-o "SshdAuthPath=$root/lib/openssh/sshd-auth")
LD_LIBRARY_PATH=$(echo "$root"/lib/*-linux-gnu) exec "$root/sbin/sshd" "${flags[@]}" "$@"

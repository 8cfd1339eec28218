#!/usr/bin/env bash
# Runs a command as if on a host of its own, whose only network is the bridge `pods` with the address 10.244.0.1.
# Every process and mount ends with the command, and the kernel settings that a kubelet changes are mere copies.
set -euo pipefail

if [[ $$ != 1 ]]; then
  # runc makes a cgroup for each container. Only one that is empty can be removed.
  trap 'rmdir /sys/fs/cgroup/{,*/}k8s.io/{*/,} 2>/dev/null || true' EXIT
  unshare --net --mount --pid --uts --fork --mount-proc --kill-child "$0" "$@"
  exit
fi

for folder in /run /var/lib /var/log; do
  mount -t tmpfs tmpfs "$folder"
done
for folder in /proc/sys/{kernel,vm}; do
  mount --bind -o ro "$folder" "$folder"
done
for setting in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}}; do
  cat "$setting" >"/run/${setting##*/}"
  mount --bind "/run/${setting##*/}" "$setting"
done
mount --make-rshared /
ip link set lo up
ip link add pods type bridge
ip address add 10.244.0.1/24 dev pods
ip link set pods up
ip route add 10.96.0.0/16 dev pods
# As process 1, this shell collects the processes that containerd leaves behind.
"$@"

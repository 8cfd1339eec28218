#!/bin/sh
# Makes the passwords of the bus and the token of the cluster, once. Each service can read only its own volume.
set -eu
cd /credentials

# NATS would read a password that starts with a digit as a number.
secret() {
  printf p
  od -An -N16 -tx1 /dev/urandom | tr -d ' \n'
}

for service in watcher differ applier gateway fetcher; do
  [ -s "$service/nats-password" ] || secret >"$service/nats-password"
  echo "export $(echo "$service" | tr '[:lower:]' '[:upper:]')_PASSWORD=$(cat "$service/nats-password")"
done >nats/passwords
[ -s control-plane/tokens.csv ] || echo "$(secret),admin,admin,system:masters" >control-plane/tokens.csv

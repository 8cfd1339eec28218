#!/bin/sh
# Makes the passwords of the bus and the token of the cluster, once. Each service can read only its own volume.
set -eu
cd /credentials
[ ! -s control-plane/tokens.csv ] || exit 0

# NATS would read one that starts with a digit as a number.
secret() {
  printf p
  od -An -N16 -tx1 /dev/urandom | tr -d ' \n'
}

for service in watcher differ applier; do
  secret >"$service/nats-password"
  echo "export $(echo "$service" | tr '[:lower:]' '[:upper:]')_PASSWORD=$(cat "$service/nats-password")"
done >nats/passwords
echo "$(secret),admin,admin,system:masters" >control-plane/tokens.csv

#!/bin/sh
# Runs the command after $1, and sends it SIGHUP whenever a certificate in the folder $1 has changed.
folder=$1
shift

certificates() {
  cat "$folder"/*.crt | cksum
}

loaded=$(certificates)
while sleep 5 && kill -0 $$ 2>/dev/null; do
  current=$(certificates)
  [ "$current" = "$loaded" ] || kill -HUP $$
  loaded=$current
done &
exec "$@"

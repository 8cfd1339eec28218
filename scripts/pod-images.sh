#!/usr/bin/env bash
# Builds the images for `./dev test-pods` on the stand-ins, and saves them as $1/images.tar.
# The first release is built in $1/first, from the history of this repository.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$1
built=$2
first_release=87da723
images=(trueup-stand-in/{shell,nats:local,first,services,renderer,pause})

build() {
  local name arguments=()
  for name in BUILDER SHELL RUNTIME TOOLS KUSTOMIZE HELM SOPS COSIGN; do
    arguments+=(--build-arg "${name}_IMAGE=trueup-stand-in/${name,,}")
  done
  docker build --quiet --network none "${arguments[@]}" --file deploy/Dockerfile --target "$1" --tag "trueup-stand-in/$1" deploy
}

if [[ ! -x $folder/first/target/debug/trueup ]]; then
  mkdir -p "$folder/first"
  git archive "$first_release" | tar -x -C "$folder/first"
  cargo build --locked --manifest-path "$folder/first/Cargo.toml" --target-dir "$folder/first/target" \
    --package=trueup --package=trueup-{watcher,differ,applier,gateway}
fi
mkdir -p "$folder/first/image"
for name in trueup trueup-{watcher,differ,applier,gateway}; do
  strip -o "$folder/first/image/$name" "$folder/first/target/debug/$name"
done

scripts/stand-in-images.sh "$built"
build services
build renderer
printf 'FROM trueup-stand-in/services\nCOPY trueup* /usr/local/bin/\n' >"$folder/first/image/Dockerfile"
docker build --quiet --network none --tag trueup-stand-in/first "$folder/first/image"
printf 'FROM trueup-stand-in/shell\nCMD ["sleep", "100000"]\n' | docker build --quiet --network none --tag trueup-stand-in/pause -
# The kubelet would try to pull a tag that is named latest.
docker tag trueup-stand-in/nats trueup-stand-in/nats:local
docker save --output "$folder/images.tar" "${images[@]}"

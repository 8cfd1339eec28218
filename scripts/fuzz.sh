#!/usr/bin/env bash
# Runs each fuzz target in turn, and fails if any finds something. The input that did it is left in fuzz/artifacts/.
#
#   scripts/fuzz.sh [SECONDS [TARGET...]]
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/tools.sh
source scripts/tools.sh

cargo_fuzz_version=0.13.2
seconds=${1:-300}
# libFuzzer takes 0 for no limit.
[[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "SECONDS must be a whole number above 0"

PATH=$PATH:$tools/bin
have cargo-fuzz || cargo install --debug --locked --root "$tools" "cargo-fuzz@$cargo_fuzz_version"

targets=("${@:2}")
[[ ${#targets[@]} -gt 0 ]] || read -ra targets <<<"$(cargo fuzz list | xargs)"

# The sanitizers need nightly Rust, and have little to find where unsafe code is forbidden.
flags=(--dev --sanitizer none)
cargo fuzz build "${flags[@]}"

failed=()
for target in "${targets[@]}"; do
  mkdir -p "fuzz/corpus/$target"
  inputs=("fuzz/corpus/$target")
  [[ $target != bus ]] || inputs+=(proto/tests/formats)
  [[ ! -d fuzz/seeds/$target ]] || inputs+=("fuzz/seeds/$target")
  options=("-max_total_time=$seconds" -max_len=4096 -len_control=0 -timeout=10 -rss_limit_mb=2048 -print_final_stats=1)
  [[ ! -f fuzz/dictionaries/$target ]] || options+=("-dict=fuzz/dictionaries/$target")
  nice -n 19 cargo fuzz run "${flags[@]}" "$target" "${inputs[@]}" -- "${options[@]}" || failed+=("$target")
done
[[ ${#failed[@]} == 0 ]] || fail "these targets found something: ${failed[*]}"

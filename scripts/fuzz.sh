#!/usr/bin/env bash
# Runs fuzz targets, which `make fuzz` has built. What they find, and their corpora, stay under build/fuzz.
#
#   fuzz.sh SECONDS [NAME...]   each of the named targets, or each in tests/fuzz, for that long
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$(dirname "$0")/.."

readonly WRITE_SEEDS='for index, seed in ipairs(dofile(os.getenv "MOONPIT_FUZZ").seeds) do
  assert(io.open(os.getenv "CORPUS" .. "/seed-" .. index, "wb")):write(seed):close()
end'

seconds=$1
shift
if (($# == 0)); then
  mapfile -t names < <(find tests/fuzz -type f -printf '%f\n' | sed 's/\.[a-z]*$//' | sort)
  set -- "${names[@]}"
fi
export LUA_PATH="./?.lua;./?/init.lua;;"
for name in "$@"; do
  export CORPUS=build/fuzz/corpus/$name MOONPIT_FUZZ=tests/fuzz/$name.lua
  mkdir -p "$CORPUS"
  fuzzer=("build/fuzz/$name")
  if [[ -f $MOONPIT_FUZZ ]]; then
    # A leak check after each input would take Lua's uncollected garbage for a lead. The one at exit still runs.
    fuzzer=(build/fuzz/lua -detect_leaks=0)
    build/moonpit run <(echo "$WRITE_SEEDS")
  fi
  "${fuzzer[@]}" -max_total_time="$seconds" -timeout=20 -artifact_prefix="build/fuzz/$name-" "$CORPUS" 2>"$CORPUS.log" ||
    { tail -n 40 "$CORPUS.log" >&2 && die "$name failed"; }
  say "$name: $(tail -n 1 "$CORPUS.log")"
done

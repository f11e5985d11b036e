#!/usr/bin/env bash
# Runs fuzz targets, which `make fuzz` has built. What they find, and their corpora, stay under build/fuzz.
#
#   fuzz.sh SECONDS [NAME...]   each of the named targets, or each in tests/fuzz, for that long
#
# As many run at a time as there are cores, or FUZZ_JOBS. One that fails does not stop the rest.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$(dirname "$0")/.."

readonly WRITE_SEEDS='for index, seed in ipairs(dofile(os.getenv "MOONPIT_FUZZ").seeds) do
  assert(io.open(os.getenv "CORPUS" .. "/seed-" .. index, "wb")):write(seed):close()
end'

fuzz() {
  export CORPUS=build/fuzz/corpus/$1 MOONPIT_FUZZ=tests/fuzz/$1.lua
  mkdir -p "$CORPUS"
  local fuzzer=("build/fuzz/$1")
  if [[ -f $MOONPIT_FUZZ ]]; then
    # A leak check after each input would take Lua's uncollected garbage for a lead. The one at exit still runs.
    fuzzer=(build/fuzz/lua -detect_leaks=0)
    build/moonpit run <(echo "$WRITE_SEEDS")
  fi
  "${fuzzer[@]}" -max_total_time="$seconds" -timeout=20 -artifact_prefix="build/fuzz/$1-" "$CORPUS" 2>"$CORPUS.log" ||
    { tail -n 40 "$CORPUS.log" >&2 && die "$1 failed"; }
  say "$1: $(tail -n 1 "$CORPUS.log")"
}

seconds=$1
shift
export LUA_PATH="./?.lua;./?/init.lua;;"
if (($# == 1)); then
  fuzz "$1"
  exit
fi
if (($# == 0)); then
  mapfile -t names < <(find tests/fuzz -type f -printf '%f\n' | sed 's/\.[a-z]*$//' | sort)
  set -- "${names[@]}"
fi
printf '%s\n' "$@" | xargs -d '\n' -n 1 -P "${FUZZ_JOBS:-$(nproc)}" scripts/fuzz.sh "$seconds" || die "a target failed"

#!/usr/bin/env bash
# Runs busted inside the sanitized program. `make test` builds that, finds an engine, and then calls this.
#
#   test.sh [BUSTED_OPTION...] [SPEC...]
#
# A sanitizer report from any process fails the run, even from a child whose exit status no spec looks at.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$(dirname "$0")/.."

engine_answers || die "no engine answers at ${DOCKER_HOST:-$DEFAULT_ENGINE}; make test starts one"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# The busted on PATH may be a shell script, or bound to another version of Lua.
echo 'require "busted.runner" { standalone = false }' >"$scratch/busted"

# These are for the stock Lua that specs start. The sanitized program has moonpit compiled in.
export LUA_PATH="$PWD/lua/?.lua;$PWD/lua/?/init.lua;${LUA_PATH:-;}"
export LUA_CPATH="$PWD/build/lib/?.so;${LUA_CPATH:-;}"
export ASAN_OPTIONS="detect_leaks=1:log_path=$scratch/report${ASAN_OPTIONS:+:$ASAN_OPTIONS}"
# libedit never frees its copy of a key function's name. moonpit itself has no wide strings.
echo leak:wcsdup >"$scratch/leaks"
export LSAN_OPTIONS=suppressions=$scratch/leaks:print_suppressions=0
export UBSAN_OPTIONS="print_stacktrace=1:log_path=$scratch/report${UBSAN_OPTIONS:+:$UBSAN_OPTIONS}"

# The program would apply the user's own policy and defaults to every spec.
export XDG_CONFIG_HOME=$scratch/config XDG_STATE_HOME=$scratch/state
for name in "${!MOONPIT_@}"; do unset "$name"; done

# Specs run make themselves.
unset MAKEFLAGS MAKELEVEL MFLAGS

# Specs mostly wait for an engine, so the whole suite runs several files at a time, each in a process of its own.
# What the failing ones printed is kept in build/failures.log.
run_all() {
  local summary='^([0-9]+) success(es)? / ([0-9]+) failures? / ([0-9]+) errors? / ([0-9]+) pending' status=0
  # shellcheck disable=SC2016  # the inner shell expands these
  local one='log=$(build/sanitize/moonpit run "$0/busted" "$1" 2>&1); status=$?
    printf "%s\n%s\n" "$1" "$log" | tee -a "$0/log" | grep -av "^[+●]*$"
    ((status == 0)) || printf "%s\n%s\n" "$1" "$log" >>build/failures.log; exit $((status != 0))'
  : >build/failures.log
  find tests -name '*_spec.lua' | sort | xargs -d '\n' -n 1 -P $(($(nproc) + 2)) bash -c "$one" "$scratch" || status=1
  sed -nE "s#$summary.*#\\1 \\3 \\4 \\5#p" "$scratch/log" | awk '{ for (i = 1; i <= 4; i++) sum[i] += $i }
    END { printf "\n%d successes / %d failures / %d errors / %d pending\n", sum[1], sum[2], sum[3], sum[4] }'
  return $status
}

status=0
if (($#)); then build/sanitize/moonpit run "$scratch/busted" "$@" || status=$?; else run_all || status=$?; fi

shopt -s nullglob
reports=("$scratch"/report.*)
if ((${#reports[@]})); then
  cat "${reports[@]}" >&2
  die "the sanitizers reported on ${#reports[@]} process(es)"
fi
exit "$status"

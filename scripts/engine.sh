#!/usr/bin/env bash
# A throw-away container engine: Docker when run as root, else rootless Podman.
#
#   engine.sh start DIR [KIND]      start one in the new or empty folder DIR, and print its DOCKER_HOST
#   engine.sh enter DIR COMMAND...  run COMMAND with that DOCKER_HOST, sharing the engine's loopback
#   engine.sh stop DIR              end it, its containers and what runs in its network, and remove DIR
#   engine.sh with COMMAND...       run COMMAND against the engine that answers, else against a private one
#
# KIND is docker20, docker26, podman4, podman5 or gvisor. These need root, and run from Debian's packages without
# installing them. MOONPIT_ENGINE=private or MOONPIT_ENGINE=KIND makes `with` start one even if another answers.
#
# The daemon's process id is in DIR/pid and its output in DIR/log. An engine that runs as root has a network namespace
# to itself, with no way out.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/engines/kinds.sh
source "$(dirname "$0")/engines/kinds.sh"
PATH+=:/usr/sbin:/sbin

use_folder() {
  dir=$(realpath -m -- "$1")
  socket=$dir/engine.sock
  cgroup=moonpit-engine-$(sha256sum <<<"$dir" | cut -c1-12)
}

# within SECONDS COMMAND...: repeats COMMAND until it succeeds.
within() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.05
  done
}

# An idle process, the holder, keeps the engine's namespaces, so they can be found even after the daemon has died.
# Its start time is recorded too: a process id alone may have gone to a stranger.

birth() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | cut -d' ' -f20; }

# hold COMMAND...: starts the holder under COMMAND, which makes the namespaces.
hold() {
  # shellcheck disable=SC2016  # the inner shell expands these
  setsid --fork "$@" sh -c 'echo $$ $(cut -d" " -f22 /proc/$$/stat) >"$0" && exec sleep infinity' "$dir/holder" \
    </dev/null >>"$dir/log" 2>&1
  within 20 find_holder
}

find_holder() {
  local born
  [[ -s $dir/holder ]] && read -r holder born <"$dir/holder" && [[ -e /proc/$holder/ns/mnt ]] &&
    [[ $(birth "$holder") == "$born" ]]
}

launch() {
  setsid "$@" </dev/null >>"$dir/log" 2>&1 &
  echo $! >"$dir/pid"
  disown
}

ready() { DOCKER_HOST=unix://$socket engine_answers; }
settled() { ready || [[ ! -e /proc/$(<"$dir/pid")/exe ]]; }

# start [KIND]: leaves a trap that stops the engine when the script ends.
start() {
  local kind=podman
  ((EUID)) || kind=${ENTERED_ENGINE_KIND:-docker}
  if [[ ${1:-private} != private ]]; then
    is_engine_kind "$1" || die "the kind of engine must be one of ${ENGINE_KINDS[*]}, not '$1'"
    kind=$1
  fi
  ((${#socket} < 104)) || die "$dir is too long a path for a socket"
  [[ ! -e $dir || -z $(ls -A "$dir") ]] || die "$dir is not empty"
  mkdir -p "$dir"
  chmod 700 "$dir"
  echo "$kind" >"$dir/moonpit-engine"
  trap stop EXIT
  "start_$kind" && within 60 settled && ready && return
  tail -n 20 "$dir/log" >&2
  die "the private engine ($kind) did not start"
}

# Sets `entry` to the words that run a command beside the engine.
find_entry() {
  find_holder || die "no engine runs in $dir"
  local kind
  kind=$(<"$dir/moonpit-engine")
  # A spec that starts an engine of its own must get the kind that is under test.
  entry=(env -u MOONPIT_ENGINE -u DOCKER_TLS_VERIFY -u DOCKER_CERT_PATH "DOCKER_HOST=unix://$socket"
    "ENTERED_ENGINE_KIND=$kind")
  [[ $kind == podman ]] || entry+=(nsenter --target "$holder" --net)
}

# Kills all but the holder in its namespace of type $1, and succeeds once there was nothing to kill.
empty_namespace() {
  local process status=0
  [[ ! /proc/$holder/ns/$1 -ef /proc/$$/ns/$1 ]] || die "cannot stop an engine from inside its namespace"
  for process in /proc/[0-9]*; do
    if [[ $process != "/proc/$holder" && $process/ns/$1 -ef /proc/$holder/ns/$1 ]]; then
      kill -KILL "${process#/proc/}" 2>/dev/null || true
      status=1
    fi
  done
  return $status
}

# Kills what is in the engine's cgroups and removes them, and succeeds once there were none.
remove_cgroups() {
  local group status=0
  while read -r group; do
    status=1
    xargs --no-run-if-empty kill -KILL <"$group/cgroup.procs" || true
    # Under cgroups v1 a paused container does not die until it is thawed.
    [[ ! -e $group/freezer.state ]] || echo THAWED >"$group/freezer.state"
    rmdir "$group" || true
  done < <(find /sys/fs/cgroup -depth -type d \( -name "$cgroup" -o -path "*/$cgroup/*" \))
  return $status
} 2>/dev/null

holder_gone() { ! find_holder; }

# The data is thrown away, so nothing is asked to end politely: that also works on a daemon that is hung or dead.
stop() {
  trap '' INT TERM HUP
  [[ -e $dir ]] || return 0
  [[ -f $dir/moonpit-engine ]] || die "$dir is not the folder of a private engine"
  local kind
  kind=$(<"$dir/moonpit-engine")
  if find_holder; then
    if [[ $kind != podman ]]; then
      within 20 empty_namespace mnt || die "the engine's processes do not end"
      # What was started with `enter` would keep the network namespace alive.
      [[ /proc/$holder/ns/net -ef /proc/$$/ns/net ]] || within 20 empty_namespace net
    else
      within 20 empty_namespace user || die "the engine's processes do not end"
      # These files belong to subordinate ids, which only root in the engine's namespace may remove.
      nsenter --target "$holder" --user --preserve-credentials rm -rf "$dir"/{data,run,tmp}
    fi
    # The engine's mounts go with the last process in its namespace.
    kill -KILL "$holder"
    within 20 holder_gone
  fi
  [[ $kind == podman ]] || within 20 remove_cgroups || die "cannot remove the cgroup $cgroup"
  rm -rf --one-file-system "$dir"
}

with() {
  needs_private_engine || exec "$@"
  use_folder "$(mktemp -d "${TMPDIR:-/var/tmp}/moonpit.XXXXXX")"
  say "Starting a private engine in $dir; it is removed afterwards"
  start "${MOONPIT_ENGINE:-}"
  find_entry
  # In the background, since bash runs no trap while it waits for a foreground command.
  env --default-signal=INT,QUIT "${entry[@]}" "$@" <&0 &
  trap 'kill $! 2>/dev/null || true; stop' EXIT
  wait $!
  trap stop EXIT
}

trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

(($# >= 2)) || usage
case $1 in
  start)
    use_folder "$2"
    start "${3:-}"
    trap - EXIT
    echo "unix://$socket"
    ;;
  enter)
    (($# >= 3)) || usage
    use_folder "$2"
    find_entry
    exec "${entry[@]}" "${@:3}"
    ;;
  stop)
    use_folder "$2"
    stop
    ;;
  with) with "${@:2}" ;;
  *) usage ;;
esac

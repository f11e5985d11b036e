#!/usr/bin/env bash
# A throw-away container engine: Docker when run as root, else rootless Podman.
#
#   engine.sh start DIR             start one in the new or empty folder DIR, and print its DOCKER_HOST
#   engine.sh enter DIR COMMAND...  run COMMAND with that DOCKER_HOST, sharing the engine's loopback
#   engine.sh stop DIR              end it, its containers and what runs in its network, and remove DIR
#   engine.sh with COMMAND...       run COMMAND against the engine that answers, else against a private one
#
# MOONPIT_ENGINE=private makes `with` start one even if another answers. The daemon's process id is in DIR/pid and
# its output in DIR/log. A private Docker has a network namespace to itself, with no way out.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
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

start_docker() {
  have dockerd || die "dockerd is missing: install docker.io"
  [[ $dir != /run/* ]] || die "the engine cannot see $dir, since it gets a /run of its own"
  hold unshare --net --mount --propagation slave || return
  local inside=(nsenter --target "$holder" --net --mount)
  # Hides the machine's own engine, whose containerd a second daemon would otherwise adopt, and its settings.
  # shellcheck disable=SC2016  # the inner shell expands $folder
  "${inside[@]}" sh -ec '
    ip link set lo up
    for folder in /run /etc/docker; do [ ! -d $folder ] || mount -n -t tmpfs -o mode=755 tmpfs $folder; done
  ' >>"$dir/log" 2>&1 || return
  # A relative parent keeps the containers under the caller's own limits.
  launch "${inside[@]}" dockerd --host "unix://$socket" --group root --data-root "$dir/data" \
    --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "$cgroup" --iptables=false --ip-masq=false
}

start_podman() {
  have podman || die "podman is missing: install podman and uidmap"
  local config=$dir/home/.config/containers driver name
  mkdir -p "$config" "$dir/run" "$dir/tmp"
  [[ -e /sys/fs/cgroup/cgroup.controllers ]] ||
    say "Warning: without cgroups v2, rootless Podman ignores limits on memory, CPU and processes"
  # Only the user's systemd can give a rootless container its limits.
  for name in bus systemd; do
    [[ ! -e ${XDG_RUNTIME_DIR:-/nonexistent}/$name ]] || ln -s "$XDG_RUNTIME_DIR/$name" "$dir/run/$name"
  done
  {
    printf '%s\n' '[containers]' 'default_ulimits = []' '[engine]' 'events_logger = "file"' 'lock_type = "file"'
    # crun refuses to run where both versions of cgroups are mounted.
    if have runc; then echo 'runtime = "runc"'; fi
  } >"$config/containers.conf"
  # As Docker does, pull from loopback without TLS.
  printf '[[registry]]\nlocation = "%s"\ninsecure = true\n' 127.0.0.1 localhost >"$config/registries.conf"

  # With a home and a runtime folder of its own, it shares no storage and no namespace with the user's Podman.
  local podman=(env -u XDG_CONFIG_HOME -u XDG_DATA_HOME -u XDG_CACHE_HOME
    "HOME=$dir/home" "XDG_RUNTIME_DIR=$dir/run" "TMPDIR=$dir/tmp" podman)
  for driver in overlay vfs; do
    "${podman[@]}" --root "$dir/data/$driver" --storage-driver "$driver" info >/dev/null 2>>"$dir/log" && break
  done
  podman+=(--root "$dir/data/$driver" --storage-driver "$driver")
  hold "${podman[@]}" unshare || return
  launch "${podman[@]}" system service --time 0 "unix://$socket"
}

ready() { DOCKER_HOST=unix://$socket engine_answers; }
settled() { ready || [[ ! -e /proc/$(<"$dir/pid")/exe ]]; }

# Leaves a trap that stops the engine when the script ends.
start() {
  local kind=podman
  ((EUID)) || kind=docker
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
  entry=(env -u MOONPIT_ENGINE -u DOCKER_TLS_VERIFY -u DOCKER_CERT_PATH "DOCKER_HOST=unix://$socket")
  [[ $(<"$dir/moonpit-engine") == podman ]] || entry+=(nsenter --target "$holder" --net)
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
    if [[ $kind == docker ]]; then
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
  [[ $kind != docker ]] || within 20 remove_cgroups || die "cannot remove the cgroup $cgroup"
  rm -rf --one-file-system "$dir"
}

with() {
  needs_private_engine || exec "$@"
  use_folder "$(mktemp -d "${TMPDIR:-/var/tmp}/moonpit.XXXXXX")"
  say "Starting a private engine in $dir; it is removed afterwards"
  start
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
    start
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

#!/usr/bin/env bash
# Runs COMMAND where /sys/fs/cgroup shows only new cgroups called NAME, which lie below the caller's.
#
#   own-cgroups.sh NAME COMMAND...
#
# Podman's and the kubelet's cgroups have absolute paths. Without this they would be shared with the machine's own,
# escape the caller's limits and stay behind.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../common.sh"

(($# >= 2)) || usage
[[ ! -e /sys/fs/cgroup/cgroup.controllers ]] || die "this needs cgroups v1; point DOCKER_HOST at your own Podman"

remount='umount -n -R /sys/fs/cgroup; mount -n -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup'
while IFS=: read -r _ controllers own; do
  type=cgroup
  [[ -n $controllers ]] || type=cgroup2
  top=$(findmnt --noheadings --first-only --output TARGET --types $type ${controllers:+--options "$controllers"}) ||
    continue
  mkdir "$top$own/$1"
  # A new cpuset has no CPUs, and takes no process.
  for file in cpuset.cpus cpuset.mems; do
    [[ $controllers != *cpuset* ]] || cat "$top$own/$file" >"$top$own/$1/$file"
  done
  echo $$ >"$top$own/$1/cgroup.procs"
  remount+="; mkdir $top; mount -n -t $type -o rw${controllers:+,$controllers} $type $top"
done <<<"$(</proc/$$/cgroup)"

exec unshare --cgroup --mount --propagation slave sh -ec "$remount"'; exec "$@"' sh "${@:2}"

# shellcheck shell=bash disable=SC2154  # the script that sources this sets dir
# What the control plane and the nodes share. Each is pid 1 of its own namespaces, like a small machine.

# boot HOSTNAME: the first steps in new namespaces.
boot() {
  (($$ == 1)) || die "only cluster.sh runs this, in namespaces that it makes"
  mount -n -t proc proc /proc
  echo "$1" >/proc/sys/kernel/hostname
  # Only the settings under net belong to a namespace.
  mount -n --bind /proc/sys/net /proc/sys/net
  mount -n --rbind /proc/sys /proc/sys
  mount -n -o remount,bind,ro /proc/sys
  mount -n -o remount,bind,ro /sys
  in_memory /run
  export HOME=/run/home TMPDIR=/run/tmp
  export GOGC=400 # Memory is cheaper here than the time that Go spends collecting it.
  mkdir "$HOME" "$TMPDIR"
  ip link set lo up
}

in_memory() { mkdir -p "$1" && mount -n -t tmpfs -o mode=755 tmpfs "$1"; }

# daemon NAME COMMAND...: runs it in the background. If it ends, DIR/ended says so.
daemon() {
  {
    "${@:2}" >"$dir/logs/$1" 2>&1 || true
    echo "$1" >>"$dir/ended"
  } &
}

# await COMMAND...: repeats it until it succeeds. A daemon's death makes that hopeless.
await() {
  until "$@" >/dev/null 2>&1; do
    [[ ! -s $dir/ended ]] || die "ended too soon: $(<"$dir/ended")"
    sleep 0.1
  done
}

# Keeps the namespaces. With SIGCHLD ignored, the kernel reaps the orphans.
idle() { exec env --ignore-signal=CHLD sleep infinity; }

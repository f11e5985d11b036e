# shellcheck shell=bash disable=SC2154  # the script that sources this sets dir, cgroup and entry
# The life of a folder with namespaces and cgroups of its own. engine.sh and cluster.sh source this.
#
# One process, the holder, keeps the namespaces, so they can be found even after a daemon has died. Its start time is
# recorded too: a process id alone may have gone to a stranger.

# claim_folder MARK TEXT: makes the folder, with a file that tells a later `stop` that it may remove it.
claim_folder() {
  [[ ! -e $dir || -z $(ls -A "$dir") ]] || die "$dir is not empty"
  mkdir -p "$dir"
  chmod 700 "$dir"
  echo "$2" >"$dir/$1"
}

birth() { sed 's/.*) //' "$1" 2>/dev/null | cut -d' ' -f20; }

holder_program=(sleep infinity)
holder_expected=false

# hold COMMAND...: starts holder_program under COMMAND, which makes the namespaces. The machine's /proc gives the
# holder's id as we know it, even if it has a pid namespace of its own.
hold() {
  holder_expected=true
  # shellcheck disable=SC2016  # the inner shell expands these
  setsid --fork "$@" sh -c 'read -r stat </proc/self/stat && echo "$stat" >"$0" && exec "$@"' "$dir/holder" \
    "${holder_program[@]}" </dev/null >>"$dir/log" 2>&1
  await_holder
}

find_holder() {
  [[ -s $dir/holder ]] && read -r holder _ <"$dir/holder" && [[ -e /proc/$holder/ns/mnt ]] &&
    [[ $(birth "/proc/$holder/stat") == "$(birth "$dir/holder")" ]]
}

# A signal can cut `hold` short, and the holder that is on its way must not be missed.
await_holder() {
  ! $holder_expected || within 20 test -s "$dir/holder" || true
  holder_expected=false
  find_holder
}

# Kills all but the holder in its namespace of type $1, and succeeds once there was nothing to kill.
empty_namespace() {
  local process status=0
  [[ ! /proc/$holder/ns/$1 -ef /proc/$$/ns/$1 ]] || die "cannot stop what is in $dir from inside its namespace"
  for process in /proc/[0-9]*; do
    if [[ $process != "/proc/$holder" && $process/ns/$1 -ef /proc/$holder/ns/$1 ]]; then
      kill -KILL "${process#/proc/}" 2>/dev/null || true
      status=1
    fi
  done
  return $status
}

# Kills what is in the cgroups named $cgroup and removes them, and succeeds once there were none.
remove_cgroups() {
  local groups group members
  mapfile -t groups < <(find /sys/fs/cgroup -depth -type d \( -name "$cgroup" -o -path "*/$cgroup/*" \))
  ((${#groups[@]})) || return 0
  for group in "${groups[@]}"; do
    mapfile -t members <"$group/cgroup.procs" || continue
    ((${#members[@]} == 0)) || kill -KILL "${members[@]}" || true
    # Under cgroups v1 a paused container does not die until it is thawed.
    [[ ! -e $group/freezer.state ]] || echo THAWED >"$group/freezer.state"
  done
  printf '%s\0' "${groups[@]}" | xargs --null rmdir || true
  return 1
} 2>/dev/null

# On a disk that is told of each freed block, one rm would spend most of its time waiting.
remove_folder() {
  find "$dir" -mindepth 2 -xdev -type f -print0 | xargs --null --no-run-if-empty -n 100 -P 32 rm -f || true
  rm -rf --one-file-system "$dir"
}

holder_gone() { ! find_holder; }
kill_holder() { kill -KILL "$holder" && within 20 holder_gone; }

exit_on_signals() {
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
}

# Makes a folder for one `with`. No trap runs after SIGKILL, so a watcher in a session of its own then calls the
# script's `stop`. It ends with the folder.
watched_folder() {
  local folder apart=()
  # The `stop` of an enclosing engine or cluster kills all that is in its network.
  ((EUID)) || apart=(unshare --net)
  folder=$(mktemp -d "${TMPDIR:-/var/tmp}/moonpit.XXXXXX")
  # shellcheck disable=SC2016  # the inner shell expands these
  setsid --fork "${apart[@]}" sh -c 'while [ -e "$2" ] && [ -e "/proc/$1/exe" ]; do sleep 0.5; done
    rmdir "$2" || exec "$0" stop "$2"' "$0" $$ "$folder" </dev/null &>/dev/null
  echo "$folder"
}

# run_inside COMMAND...: runs it after the words in `entry`, and leaves `stop` for the script's end.
run_inside() {
  # In the background, since bash runs no trap while it waits for a foreground command.
  env --default-signal=INT,QUIT "${entry[@]}" "$@" <&0 &
  trap 'kill $! 2>/dev/null || true; stop' EXIT
  wait $!
  trap stop EXIT
}

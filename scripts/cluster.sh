#!/usr/bin/env bash
# A throw-away Kubernetes cluster of two nodes, node1 and node2, that holds the test images.
#
#   cluster.sh with COMMAND...    start one, run COMMAND against it, and stop it
#   cluster.sh start DIR          start one in the new or empty folder DIR
#   cluster.sh in DIR COMMAND...  run COMMAND against it
#   cluster.sh stop DIR           end it and what runs in its network, and remove DIR
#   cluster.sh cut|mend NODE      from within COMMAND: take a node's link down, or bring it up
#
# It needs root, cgroups v1 and `setup.sh kubernetes`. It changes no setting of the machine, and several can run side
# by side. Its logs are in DIR/logs. A node that is cut off is NotReady after about 20 s.
#
# COMMAND shares only the control plane's network, which has no way out. It gets kubectl, and these variables:
#
#   KUBECONFIG                an administrator's, in the namespace moonpit-test
#   TEST_BACKEND              kubernetes
#   TEST_CLUSTER              the folder; pki/ca.crt and pki/ca.key in it can sign for more users
#   TEST_KUBERNETES_ENFORCES  network_policy,pod_pids_limit=N
#
# No controller reads a NetworkPolicy. Instead, every pod is isolated as if a deny-all policy selected it.
#
# To use a cluster of your own, name a context in MOONPIT_TEST_CONTEXT. `with` then starts nothing, and COMMAND
# sees only that context. The test images and TEST_KUBERNETES_ENFORCES are then for you to supply.
set -euo pipefail
scripts=$(realpath -- "$(dirname "$0")")
# shellcheck source=scripts/common.sh
source "$scripts/common.sh"
# shellcheck source=scripts/engines/holder.sh
source "$scripts/engines/holder.sh"
# shellcheck source=scripts/cluster/layout.sh
source "$scripts/cluster/layout.sh"
# shellcheck source=scripts/cluster/credentials.sh
source "$scripts/cluster/credentials.sh"
PATH+=:/usr/sbin:/sbin

use_folder() {
  dir=$(realpath -m -- "$1")
  cgroup=moonpit-cluster-$(sha256sum <<<"$dir" | cut -c1-12)
}

# Fills the cache, and sets `images` and `pids_limit`.
prepare() {
  local hint='name a cluster of your own with MOONPIT_TEST_CONTEXT' program
  ((EUID == 0)) || die "a private cluster needs root; or $hint"
  [[ ! -e /sys/fs/cgroup/cgroup.controllers ]] || die "a private cluster needs cgroups v1; $hint"
  for program in containerd ctr runc ip nft openssl "$CNI_PLUGINS/ptp"; do
    have "$program" || die "$program is missing: run scripts/setup.sh kubernetes"
  done
  use_kubernetes
  images=$("$scripts/cluster/image-archive.sh")
  pids_limit=$(sed -nE 's/^ *pids_limit = ([0-9]+),.*/\1/p' "$scripts/../lua/moonpit/policy/defaults.lua")
  [[ $pids_limit ]] || die "cannot find the default pids_limit in lua/moonpit/policy/defaults.lua"
}

settled() { [[ -e $dir/ready ]] || ! find_holder; }

# Leaves a trap that stops the cluster when the script ends.
start() {
  claim_folder moonpit-cluster "$pids_limit"
  trap stop EXIT
  [[ ! $dir =~ ^/(run|var/lib|var/log)/ ]] || die "the nodes cannot see $dir, since they get a ${BASH_REMATCH[0]} each"
  [[ $dir =~ ^[[:alnum:]/._+@-]+$ ]] || die "the folder's path goes into settings files, so it must be plain: $dir"
  make_credentials
  # A clean environment keeps the user's proxies and settings away from the daemons.
  holder_program=(env -i "PATH=$PATH" "$scripts/cluster/control-plane.sh" "$dir" "$images" "$pids_limit")
  hold "$scripts/engines/own-cgroups.sh" "$cgroup" "${OWN_NAMESPACES[@]}" &&
    within 300 settled && find_holder && return
  tail -n 8 "$dir"/logs/* "$dir/log" >&2 || true
  die "the private cluster did not start"
}

# Sets `entry` to the words that run a command against the cluster.
find_entry() {
  find_holder || die "no cluster runs in $dir"
  use_kubernetes
  entry=(env -u MOONPIT_TEST_CONTEXT "KUBECONFIG=$dir/pki/admin.kubeconfig" "KUBECACHEDIR=$dir/kubectl-cache"
    TEST_BACKEND=kubernetes "TEST_CLUSTER=$dir"
    "TEST_KUBERNETES_ENFORCES=network_policy,pod_pids_limit=$(<"$dir/moonpit-cluster")"
    nsenter --target "$holder" --net)
}

# The data is thrown away, so nothing is asked to end politely. Mounts and links go with their namespaces.
stop() {
  trap '' INT TERM HUP
  [[ -e $dir ]] || return 0
  [[ -f $dir/moonpit-cluster ]] || die "$dir is not the folder of a private cluster"
  if await_holder; then
    # What was started with `in` lies outside the cluster's cgroups.
    within 20 empty_namespace net || die "the cluster's processes do not end"
    kill_holder || true
  fi
  within 60 remove_cgroups || die "cannot remove the cgroup $cgroup"
  remove_folder
}

with_private_cluster() {
  prepare
  use_folder "$(watched_folder)"
  say "Starting a private cluster in $dir; it is removed afterwards"
  start
  find_entry
  run_inside "$@"
}

with_named_cluster() {
  have kubectl || use_kubernetes
  use_folder "$(watched_folder)"
  claim_folder moonpit-cluster ''
  trap stop EXIT
  kubectl config view --minify --flatten --context "$MOONPIT_TEST_CONTEXT" >"$dir/kubeconfig" ||
    die "cannot read the context $MOONPIT_TEST_CONTEXT from ${KUBECONFIG:-$HOME/.kube/config}"
  entry=(env -u TEST_CLUSTER "KUBECONFIG=$dir/kubeconfig" TEST_BACKEND=kubernetes)
  run_inside "$@"
}

# set_link NODE up|down
set_link() {
  [[ -n ${TEST_CLUSTER:-} ]] || die "only a command that runs against a private cluster can cut or mend a node"
  is_among "$1" "${NODES[@]}" || die "the node must be one of ${NODES[*]}, not '$1'"
  use_folder "$TEST_CLUSTER"
  find_holder || die "no cluster runs in $dir"
  nsenter --target "$holder" --net ip link set dev "$1" "$2"
}

exit_on_signals
# The action, and how many words there are: 3 stands for three or more.
case ${1:-}:$(($# > 3 ? 3 : $#)) in
  with:[23])
    if [[ -n ${MOONPIT_TEST_CONTEXT:-} ]]; then with_named_cluster "${@:2}"; else with_private_cluster "${@:2}"; fi
    ;;
  start:2)
    prepare
    use_folder "$2"
    start
    trap - EXIT
    ;;
  in:3)
    use_folder "$2"
    find_entry
    exec "${entry[@]}" "${@:3}"
    ;;
  stop:2)
    use_folder "$2"
    stop
    ;;
  cut:2) set_link "$2" down ;;
  mend:2) set_link "$2" up ;;
  *) usage ;;
esac

#!/usr/bin/env bash
# A node's first process: runs containerd and a kubelet. Descriptor 3 is the control plane's network namespace.
#
#   node.sh NAME DIR IMAGE_ARCHIVE PIDS_LIMIT
#
# Each node claims all of the machine's CPU and memory, so tests can show placement and failure, but not capacity.
set -euo pipefail
parts=$(dirname "$0") node=$1 dir=$2 images=$3 pids_limit=$4
# shellcheck source=scripts/common.sh
source "$parts/../common.sh"
# shellcheck source=scripts/cluster/layout.sh
source "$parts/layout.sh"
# shellcheck source=scripts/cluster/machine.sh
source "$parts/machine.sh"

readonly OWN=$dir/$node
# The kubelet would write these to the kernel. It is told to check them instead, and is shown plain files.
declare -rA KUBELET_SYSCTLS=([kernel/panic]=10 [kernel/panic_on_oops]=1 [vm/overcommit_memory]=1 [vm/panic_on_oom]=0
  [kernel/keys/root_maxkeys]=1000000 [kernel/keys/root_maxbytes]=25000000)

on_disk() { mkdir -p "$OWN/$1" "$2" && mount -n --bind "$OWN/$1" "$2"; }

lay_out_files() {
  local name
  for name in "${!KUBELET_SYSCTLS[@]}"; do
    install -D <(echo "${KUBELET_SYSCTLS[$name]}") "/run/sysctl/$name"
    mount -n --bind "/run/sysctl/$name" "/proc/sys/$name"
  done
  mount -n --bind /dev/null /dev/kmsg
  # containerd syncs its databases at every step, which is free in memory. What a pod writes must go to the disk, or
  # it would count against the pod's memory.
  in_memory /var/lib
  on_disk snapshots /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots
  on_disk kubelet /var/lib/kubelet
  on_disk log /var/log
  # The kubelet insists. These mounts are private copies, so nothing spreads to the machine.
  mount -n --make-rshared /
}

join_network() {
  ip link add name eth0 type veth peer name "$node" netns /proc/self/fd/3
  nsenter --net=/proc/self/fd/3 ip link set dev "$node" master nodes up
  exec 3<&-
  ip address add "$(node_address "$node")/24" dev eth0
  ip link set dev eth0 up
}

# Each pod has a link to the node alone, and the node drops all that comes over it.
isolate_pods() {
  mkdir /run/cni
  cat >/run/cni/pods.conflist <<END
{ "cniVersion": "1.0.0", "name": "pods",
  "plugins": [{ "type": "ptp", "ipam": { "type": "host-local", "subnet": "$(pod_range "$node")" } }] }
END
  nft -f - <<END
table inet pods {
  chain deny_all { type filter hook prerouting priority 0; iifname "veth*" drop; }
}
END
}

start_containerd() {
  cat >/run/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE_IMAGE"
# Without CAP_SYS_RESOURCE, a pod that asks for a lower score cannot start.
restrict_oom_score_adj = true
# It would load a profile into the machine's kernel.
disable_apparmor = true
cni = { bin_dir = "$CNI_PLUGINS", conf_dir = "/run/cni" }
END
  # There is no route to a registry. With a proxy on a closed port, a pull does not even look for one.
  daemon "$node-containerd" env HTTPS_PROXY=http://127.0.0.1:1 containerd --config /run/containerd.toml
  await test -S /run/containerd/containerd.sock
}

start_kubelet() {
  cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
tlsCertFile: $dir/pki/$node.crt
tlsPrivateKeyFile: $dir/pki/$node.key
authentication: { x509: { clientCAFile: $dir/pki/ca.crt } }
maxPods: 110
podPidsLimit: $pids_limit

# The machine is not the kubelet's to change or to judge.
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
failSwapOn: false
resolvConf: ""
volumePluginDir: /run/volume-plugins
evictionHard: { memory.available: 100Mi }
# No registry could bring an image back.
imageGCHighThresholdPercent: 100

# The lease is renewed every quarter of this, so a node is NotReady only after five misses in a row.
nodeLeaseDurationSeconds: 16
nodeStatusUpdateFrequency: 5s
kubeAPIQPS: 500
kubeAPIBurst: 1000
registryPullQPS: 0
END
  # It would back off for seconds from an API that is not there yet.
  await test -e "$dir/api-ready"
  daemon "$node-kubelet" kubelet --config /run/kubelet.yaml --kubeconfig "$dir/pki/$node.kubeconfig" \
    --node-ip "$(node_address "$node")"
}

boot "$node"
lay_out_files
join_network
isolate_pods
start_containerd
ctr --namespace k8s.io images import "$images"
touch "$OWN/has-images"
start_kubelet
idle

#!/usr/bin/env bash
# The cluster's first process: starts the control plane and the nodes, and makes DIR/ready once pods can run.
#
#   control-plane.sh DIR IMAGE_ARCHIVE PIDS_LIMIT
#
# The nodes' namespaces lie within this one's, so everything ends with it. Only DIR is writable. Each node hangs on a
# bridge, by a link that bears its name.
set -euo pipefail
parts=$(dirname "$0") dir=$1 HOME=/
# shellcheck source=scripts/common.sh
source "$parts/../common.sh"
# shellcheck source=scripts/cluster/layout.sh
source "$parts/layout.sh"
# shellcheck source=scripts/cluster/machine.sh
source "$parts/machine.sh"

readonly PKI=$dir/pki ETCD=http://127.0.0.1:2379
readonly CONTROLLERS=(serviceaccount serviceaccount-token root-ca-certificate-publisher resourcequota namespace
  garbage-collector pod-garbage-collector node-lifecycle taint-eviction)

# api PATH [CURL_OPTION...]: far cheaper to repeat than kubectl.
api() {
  curl --disable --silent --fail --max-time 10 --cacert "$PKI/ca.crt" --cert "$PKI/admin.crt" --key "$PKI/admin.key" \
    "${@:2}" "https://127.0.0.1:$API_PORT$1"
}

start_api() {
  daemon etcd etcd --data-dir /run/etcd --listen-client-urls $ETCD --advertise-client-urls $ETCD
  daemon apiserver kube-apiserver --etcd-servers $ETCD --advertise-address $API_ADDRESS --secure-port $API_PORT \
    --tls-cert-file "$PKI/control-plane.crt" --tls-private-key-file "$PKI/control-plane.key" \
    --client-ca-file "$PKI/ca.crt" --authorization-mode Node,RBAC --service-cluster-ip-range $SERVICE_RANGE \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$PKI/tokens.crt" \
    --service-account-signing-key-file "$PKI/tokens.key" --kubelet-certificate-authority "$PKI/ca.crt" \
    --kubelet-client-certificate "$PKI/control-plane.crt" --kubelet-client-key "$PKI/control-plane.key" \
    --kubelet-preferred-address-types InternalIP
}

start_controllers() {
  local shared=(--kubeconfig "$PKI/control-plane.kubeconfig" --leader-elect=false --secure-port 0
    --kube-api-qps 500 --kube-api-burst 1000)
  daemon scheduler kube-scheduler "${shared[@]}"
  daemon controller-manager kube-controller-manager "${shared[@]}" \
    --controllers "$(IFS=, && echo "${CONTROLLERS[*]/%/-controller}")" --root-ca-file "$PKI/ca.crt" \
    --service-account-private-key-file "$PKI/tokens.key" --node-monitor-grace-period 20s --node-monitor-period 1s
}

schedulable() {
  local node
  node=$(api "/api/v1/nodes/$1") && [[ $node == *KubeletReady* && $node != *NoSchedule* ]]
}

boot control-plane
mount -n --bind "$dir" "$dir"
mount -n -o remount,bind,ro /
cd "$dir"
mkdir logs
# On a busy machine the whole cluster would otherwise get the share of one process, and miss its heartbeats.
echo 4096 >/sys/fs/cgroup/cpu/cpu.shares
ip link add name nodes address 02:00:00:00:00:fe up type bridge
ip address add $API_ADDRESS/24 dev nodes

start_api
for node in "${NODES[@]}"; do
  # A node cannot reach this network namespace by a process id, so it inherits a descriptor.
  daemon "$node" "$parts/../engines/own-cgroups.sh" "$node" "${OWN_NAMESPACES[@]}" "$parts/node.sh" "$node" "$@" \
    3</proc/self/ns/net
done
await api /readyz
touch api-ready
start_controllers
await api /api/v1/namespaces --json "{\"metadata\": {\"name\": \"$NAMESPACE\"}}"
await api /api/v1/namespaces/$NAMESPACE/serviceaccounts/default
await api /api/v1/namespaces/$NAMESPACE/configmaps/kube-root-ca.crt
for node in "${NODES[@]}"; do
  await test -e "$node/has-images"
  await schedulable "$node"
done
touch ready
idle

# shellcheck shell=bash disable=SC2034  # used by the scripts that source this one
# The names and addresses on which the cluster's parts agree. The addresses exist only in its own namespaces.

readonly NODES=(node1 node2) NAMESPACE=moonpit-test
readonly API_ADDRESS=10.213.0.254 API_PORT=6443 SERVICE_RANGE=10.213.255.0/24
readonly CNI_PLUGINS=/usr/lib/cni PAUSE_IMAGE=docker.io/moonpit-test/pause:latest
# The command that follows these words is pid 1. When it ends, the kernel kills the rest.
readonly OWN_NAMESPACES=(unshare --net --mount --uts --ipc --pid --fork --kill-child)

node_address() { echo "10.213.0.${1#node}"; }
pod_range() { echo "10.213.${1#node}.0/24"; }

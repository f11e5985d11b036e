# shellcheck shell=bash disable=SC2154  # cluster.sh sets dir
# The cluster's certificates and kubeconfigs, in DIR/pki. cluster.sh sources this.

# certify NAME SUBJECT [OPENSSL_OPTION...]
certify() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -noenc -days 365 -subj "$2" \
    -keyout "$dir/pki/$1.key" -out "$dir/pki/$1.crt" "${@:3}" 2>>"$dir/log" || die "openssl failed: $(<"$dir/log")"
}

# enrol NAME SUBJECT ADDRESS SERVER: a certificate that is good as a client and for serving at ADDRESS, and a
# kubeconfig with which it reaches the API at SERVER.
enrol() {
  certify "$1" "$2" -CA "$dir/pki/ca.crt" -CAkey "$dir/pki/ca.key" \
    -addext basicConstraints=critical,CA:FALSE -addext "subjectAltName=$3"
  cat >"$dir/pki/$1.kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: moonpit-test
contexts:
- name: moonpit-test
  context:
    cluster: moonpit-test
    user: $1
    namespace: $NAMESPACE
clusters:
- name: moonpit-test
  cluster:
    server: https://$4:$API_PORT
    certificate-authority-data: $(base64 -w0 "$dir/pki/ca.crt")
users:
- name: $1
  user:
    client-certificate-data: $(base64 -w0 "$dir/pki/$1.crt")
    client-key-data: $(base64 -w0 "$dir/pki/$1.key")
END
}

make_credentials() {
  local node
  mkdir "$dir/pki"
  certify ca /CN=moonpit-test-ca
  certify tokens /CN=service-account-tokens
  enrol admin /O=system:masters/CN=admin DNS:admin.invalid 127.0.0.1
  enrol control-plane /O=system:masters/CN=control-plane "IP:$API_ADDRESS,IP:127.0.0.1,DNS:localhost" 127.0.0.1
  for node in "${NODES[@]}"; do
    enrol "$node" "/O=system:nodes/CN=system:node:$node" "IP:$(node_address "$node")" "$API_ADDRESS"
  done
}

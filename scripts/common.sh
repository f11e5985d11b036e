# shellcheck shell=bash
# What the other scripts share. Source it.

readonly DEFAULT_ENGINE=unix:///var/run/docker.sock
# shellcheck disable=SC2034  # used by the scripts that source this one
readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/moonpit

# Progress goes to stderr, so that stdout carries only results.
say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# Prints the calling script's opening comment.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
  exit 2
}

# engine_api PATH [CURL_OPTION...]: one request to the engine that DOCKER_HOST, or else the default socket, names.
engine_api() {
  local host=${DOCKER_HOST:-$DEFAULT_ENGINE} path=$1
  shift
  local curl=(curl --disable --silent --show-error --noproxy '*' "$@")
  case $host in
    unix://*) "${curl[@]}" --unix-socket "${host#unix://}" "http://localhost$path" ;;
    tcp://*)
      host=${host#tcp://}
      if [[ -n ${DOCKER_TLS_VERIFY:-} ]]; then
        local keys=${DOCKER_CERT_PATH:-$HOME/.docker}
        "${curl[@]}" --cacert "$keys/ca.pem" --cert "$keys/cert.pem" --key "$keys/key.pem" "https://${host%/}$path"
      else
        "${curl[@]}" "http://${host%/}$path"
      fi
      ;;
    *) return 1 ;;
  esac
}

engine_answers() { engine_api /_ping --fail --max-time 10 >/dev/null 2>&1; }

# Succeeds if this run has to start an engine of its own. One that was asked for by name is never replaced.
needs_private_engine() {
  case ${MOONPIT_ENGINE:-} in
    private) return 0 ;;
    '') ;;
    *) die "MOONPIT_ENGINE must be 'private' or unset, not '$MOONPIT_ENGINE'" ;;
  esac
  engine_answers && return 1
  [[ -z ${DOCKER_HOST:-} ]] || die "no engine answers at DOCKER_HOST=$DOCKER_HOST (unset it to use a private one)"
}

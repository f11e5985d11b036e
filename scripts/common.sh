# shellcheck shell=bash
# What the other scripts share. Source it.

readonly DEFAULT_ENGINE=unix:///var/run/docker.sock
# shellcheck disable=SC2034  # used by the scripts that source this one
readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/moonpit
readonly ENGINE_KINDS=(docker20 docker26 podman4 podman5 gvisor)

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

is_engine_kind() { [[ $1 =~ ^[a-z0-9]+$ && " ${ENGINE_KINDS[*]} " == *" $1 "* ]]; }

# Succeeds if this run has to start an engine of its own. One that was asked for by name is never replaced.
needs_private_engine() {
  if [[ -n ${MOONPIT_ENGINE:-} ]]; then
    [[ $MOONPIT_ENGINE == private ]] || is_engine_kind "$MOONPIT_ENGINE" ||
      die "MOONPIT_ENGINE must be unset or one of private ${ENGINE_KINDS[*]}, not '$MOONPIT_ENGINE'"
    return 0
  fi
  engine_answers && return 1
  [[ -z ${DOCKER_HOST:-} ]] || die "no engine answers at DOCKER_HOST=$DOCKER_HOST (unset it to use a private one)"
}

# bootstrap SUITE TARGET [MMDEBSTRAP_OPTION...]: a Debian root, from the machine's own mirror.
bootstrap() {
  local mirror='' proxy=''
  if have apt-get; then
    # shellcheck disable=SC2016  # apt expands the format
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $(own_suite)" 'Component: main')
    mirror=${mirror%%$'\n'*}
    # mmdebstrap does not read the machine's apt settings.
    eval "$(apt-config shell proxy Acquire::http::Proxy)"
  fi
  http_proxy=${proxy:-${http_proxy:-}} mmdebstrap --quiet "${@:3}" "$1" "$2" ${mirror:+"deb $mirror $1 main"}
}

own_suite() { if have apt-get; then sed -n 's/^VERSION_CODENAME=//p' /etc/os-release; else echo stable; fi; }

# The line with which busted ends.
readonly SUMMARY='^([0-9]+) success(es)? / ([0-9]+) failures? / ([0-9]+) errors? / ([0-9]+) pending'

# Prints one such line for all those on stdin.
add_summaries() {
  sed -nE "s#$SUMMARY.*#\\1 \\3 \\4 \\5#p" | awk '{ for (i = 1; i <= 4; i++) sum[i] += $i }
    END { printf "\n%d successes / %d failures / %d errors / %d pending\n", sum[1], sum[2], sum[3], sum[4] }'
}

#!/usr/bin/env bash
# Prints the folder of a virtual environment that holds REQUIREMENTS, making it the first time.
#
#   python-env.sh [REQUIREMENTS]   a path from the project's root; tests/python/requirements.txt by default
#
# Run it before entering a private engine's network, which reaches no package index.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$(dirname "$0")/.."

readonly REQUIREMENTS=${1:-tests/python/requirements.txt} UV=uv==0.13.15

python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || die "this needs python3, 3.11 or later"
recipe=$({ cat "$REQUIREMENTS" && python3 -c 'import sys; print(sys.version, sys.base_prefix)'; } | sha256sum)
home=$CACHE/python-${recipe:0:12}

install_requirements() {
  python3 -m venv "$home" || return
  local pip=("$home/bin/pip" install --quiet --disable-pip-version-check)
  # uv is several times quicker, but it does not read pip's settings, which may name the only index within reach.
  "${pip[@]}" "$UV" || return
  "$home/bin/uv" pip install --quiet --no-cache --no-deps --python "$home" -r "$REQUIREMENTS" ||
    "${pip[@]}" --no-deps -r "$REQUIREMENTS"
}

mkdir -p "$CACHE"
exec {lock}>"$CACHE/python.lock"
flock "$lock"
if [[ ! -e $home/complete ]]; then
  say "Installing Python packages into $home"
  rm -rf "$home"
  install_requirements >&2 || die "cannot install $REQUIREMENTS"
  touch "$home/complete"
fi
echo "$home"

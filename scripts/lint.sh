#!/usr/bin/env bash
# Runs the checkers over every source file, installing those that are missing.
#
#   lint.sh [CHECK...]   the checks named, or all of them
#   lint.sh --list       their names
#   lint.sh --format     rewrite the sources with the formatters
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$(dirname "$0")/.."

readonly CHECKS=(clang-format clang-tidy stylua luacheck lua-language-server shellcheck ruff mypy)
# What Debian lacks. Pinned, since a new release brings new findings.
declare -rA VERSION=([stylua]=2.5.2 [lua-language-server]=3.17.1 [ruff]=0.14.0)
readonly C=('*.c' '*.h') LUA=('*.lua' '*.rockspec' .busted .luacheckrc) PYTHON=('*.py')
readonly RUFF=(--no-cache --line-length 120 --target-version py311)

# use TOOL INSTALLER: puts the tool on PATH, installing it into the cache the first time. Where the installer is
# missing, the user's own copy of the tool has to do.
use() {
  local tool=$1 installer=$2 version=${VERSION[$1]}
  local home=$CACHE/tools/$tool-$version
  if [[ ! -e $home/complete ]]; then
    if ! have "$installer"; then
      have "$tool" || die "install $tool $version, or else $installer"
      return
    fi
    say "Installing $tool $version into $home"
    rm -rf "$home"
    case $installer in
      cargo)
        # From source, since conda-forge's StyLua parses only Lua 5.1. Unoptimised, it builds several times sooner.
        CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked --debug --root "$home" \
          --no-default-features --features lua54 "$tool@$version"
        ;;
      micromamba) micromamba create -q -y --prefix "$home" --override-channels -c conda-forge "$tool=$version" ;;
      python3) python3 -m venv "$home" && "$home/bin/pip" install -q --disable-pip-version-check "$tool==$version" ;;
    esac >&2 || die "cannot install $tool"
    touch "$home/complete"
  fi
  PATH=$home/bin:$PATH
}

# Prints the files that match the git pathspecs, committed or not, each ended by a NUL.
sources() {
  local file found=false
  while read -r -d '' file; do
    if [[ -f $file ]]; then printf '%s\0' "$file" && found=true; fi
  done < <(git ls-files -z --cached --others --exclude-standard -- "$@")
  # A check must not pass by seeing nothing.
  $found || die "git lists no file like $1"
}

each() { xargs --null --no-run-if-empty "$@"; }

check() {
  local flags logs environment
  case $1 in
    clang-format) sources "${C[@]}" | each clang-format --dry-run --Werror ;;
    clang-tidy)
      read -r -a flags < <(make --silent --no-print-directory print-host-flags)
      sources '*.c' | each --max-procs "$(nproc)" -I{} clang-tidy --quiet {} -- "${flags[@]}" 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'
      ;;
    stylua)
      use stylua cargo
      sources "${LUA[@]}" | each stylua --check
      ;;
    luacheck) sources "${LUA[@]}" | each luacheck --quiet --codes --no-color ;;
    lua-language-server)
      use lua-language-server micromamba
      logs=$PWD/build/lua-language-server
      mkdir -p "$logs"
      # Its progress bar is a line that is rewritten in place.
      lua-language-server --check lua --checklevel=Warning --configpath="$PWD/.luarc.json" \
        --logpath="$logs" --metapath="$logs/meta" | sed 's/.*\r//'
      ;;
    shellcheck) sources '*.sh' .ci/run | each shellcheck --external-sources ;;
    ruff)
      use ruff python3
      sources "${PYTHON[@]}" | each ruff check --quiet "${RUFF[@]}"
      sources "${PYTHON[@]}" | each ruff format --quiet --diff "${RUFF[@]}"
      ;;
    mypy)
      # In the tests' environment, where it sees the types of what the source imports.
      environment=$(scripts/python-env.sh)
      sources "${PYTHON[@]}" ':!:tests/*' ':!:*/tests/*' ':!:*/test_*.py' |
        each "$environment/bin/mypy" --config-file scripts/python/pyproject.toml --cache-dir build/mypy
      ;;
    *) die "there is no check named $1; there are: ${CHECKS[*]}" ;;
  esac
}

format() {
  use stylua cargo
  use ruff python3
  sources "${C[@]}" | each clang-format -i
  sources "${LUA[@]}" | each stylua
  sources "${PYTHON[@]}" | each ruff format --quiet "${RUFF[@]}"
}

if [[ ${1:-} == --list ]]; then
  printf '%s\n' "${CHECKS[@]}"
  exit
fi
scripts/setup.sh lint
if [[ ${1:-} == --format ]]; then
  format
  exit
fi

(($#)) || set -- "${CHECKS[@]}"
failed=()
for name in "$@"; do
  say "== $name"
  # Not `check || ...`, which would switch -e off inside it.
  set +e
  (set -e && check "$name")
  status=$?
  set -e
  ((status == 0)) || failed+=("$name")
done
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"

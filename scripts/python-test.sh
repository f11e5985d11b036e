#!/usr/bin/env bash
# Runs pytest on tests/python. `make test-python` builds the program, finds an engine, and then calls this.
#
#   python-test.sh [PYTEST_OPTION...] [TEST...]
#
# MOONPIT_PROGRAM names another program than build/moonpit.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$(dirname "$0")/.."

environment=$(scripts/python-env.sh)
# Without bytecode, each process spends seconds on compiling deepagents and what it imports.
unset PYTHONDONTWRITEBYTECODE
# A file's tests share sandboxes, so each file stays with one worker.
(($#)) || set -- --numprocesses 3 --dist loadfile --no-loadscope-reorder tests/python
exec "$environment/bin/python" -m pytest --config-file tests/python/pytest.ini "$@"

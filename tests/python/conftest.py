"""What every test needs: the checkout's package and program, none of the user's settings, and an engine."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "scripts/python/src"


def pytest_configure(config):
    """Not a fixture, since test modules read the environment when they are imported."""
    program = Path(os.environ.get("MOONPIT_PROGRAM") or ROOT / "build/moonpit").resolve()
    if not program.is_file():
        raise pytest.UsageError(f"{program} is missing; make test-python builds it")
    if subprocess.run(["bash", "-c", "source scripts/common.sh && engine_answers"], cwd=ROOT).returncode:
        raise pytest.UsageError("no engine answers; make test-python starts one")

    home = tempfile.mkdtemp(prefix="moonpit-tests-")
    config.add_cleanup(lambda: shutil.rmtree(home))
    # Policies and defaults would change results, tracing would send them away, and some tests run make themselves.
    for name in list(os.environ):
        if name.startswith(("MOONPIT_", "LANGCHAIN_", "LANGSMITH_")) or name in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS"):
            del os.environ[name]
    os.environ.update(
        MOONPIT_PROGRAM=str(program),
        PYTHONPATH=str(SOURCE),
        XDG_CONFIG_HOME=f"{home}/config",
        XDG_STATE_HOME=f"{home}/state",
    )
    if backend := os.environ.get("TEST_BACKEND"):
        os.environ.update(MOONPIT_BACKEND=backend, MOONPIT_ENFORCES=os.environ.get("TEST_KUBERNETES_ENFORCES", ""))
    sys.path.insert(0, str(SOURCE))


def pytest_collection_modifyitems(items):
    """The installs take longer than all the rest, so they start first."""
    items.sort(key=lambda item: item.path.name != "test_install.py")

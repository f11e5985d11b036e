"""Every test of SandboxIntegrationTests that stock BaseSandbox passes, moonpit passes too.

The baseline is slow, so this runs only when it is named: make test-python ARGS=tests/python/against_baseline.py
"""

import importlib
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

CONTESTANTS = Path(__file__).resolve().parents[2] / "scripts/bench/python"


class Suite(SandboxIntegrationTests):
    """As published, with no failure expected. Only the run that `outcomes` starts collects it."""

    @pytest.fixture(scope="class")
    def sandbox(self):
        sys.path.insert(0, str(CONTESTANTS))
        with importlib.import_module(os.environ["CONTESTANT"]).start("moonpit-test/debian") as sandbox:
            # The suite calls Python by this name.
            assert sandbox.execute("ln -s /usr/bin/python3 /usr/local/bin/python").exit_code == 0
            yield sandbox


def outcomes(contestant, folder):
    """The names of the tests that pass, and of those that do not."""
    report = folder / f"{contestant}.xml"
    argv = [sys.executable, "-m", "pytest", "-o", "python_classes=Suite", f"--junit-xml={report}", f"{__file__}::Suite"]
    run = subprocess.run(argv, env=os.environ | {"CONTESTANT": contestant}, capture_output=True, text=True)
    assert run.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), run.stdout + run.stderr
    cases = list(ElementTree.parse(report).iter("testcase"))
    assert all(case.find("error") is None for case in cases), run.stdout
    failed = {case.get("name") for case in cases if {"failure", "skipped"} & {child.tag for child in case}}
    passed = {case.get("name") for case in cases} - failed
    print(f"\n{contestant}: {len(passed)} passed, {len(failed)} failed", *sorted(failed), sep="\n  ")
    return passed, failed


@pytest.mark.timeout(900)
def test_moonpit_passes_whatever_the_baseline_passes(tmp_path, capsys):
    with capsys.disabled():
        theirs, their_failures = outcomes("baseline", tmp_path)
        ours, _ = outcomes("ours", tmp_path)
    assert len(theirs) > len(their_failures), "the baseline is broken"
    assert theirs - ours == set()

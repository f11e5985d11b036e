"""Gives steps to a contestant's process, and checks every result."""

import json
import os
import posixpath
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from results import LUA

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Step:
    call: str
    arguments: Sequence[str] = ()
    expected: str | list[str] | None = ""
    """A list is sorted. None leaves the check to the caller."""
    box: int = -1
    """Which open sandbox; the newest by default."""


OPEN, CLOSE = Step("open", expected=None), Step("close")


def execute(command: str, expected: str | None = "", box: int = -1) -> Step:
    return Step("execute", [command], expected, box)


class Runner:
    def __init__(self, name: str, image: str) -> None:
        if name == LUA:
            argv = [os.environ["MOONPIT_PROGRAM"], "run", str(HERE.parent / "contestant.lua"), image]
        else:
            argv = [sys.executable, str(HERE / "worker.py"), name, image]
        self.name = name
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def receive(self) -> Any:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"the contestant {self.name} has ended; its error is above")
        return json.loads(line)

    def run(self, *steps: Step) -> list[tuple[float, Any]]:
        """The seconds and the result of each step."""
        request = [{"call": step.call, "arguments": step.arguments, "box": step.box} for step in steps]
        print(json.dumps(request), file=self.process.stdin, flush=True)
        outcomes: list[tuple[float, Any]] = self.receive()
        for step, (_, result) in zip(steps, outcomes, strict=True):
            if isinstance(result, list):
                result = sorted(map(posixpath.basename, result) if step.call == "ls" else result)
            if step.expected is not None and result != step.expected:
                raise RuntimeError(f"{self.name} gave a wrong result: {result!r:.300} for {step!r:.600}")
        return outcomes

    def times(self, *steps: Step) -> list[float]:
        return [seconds for seconds, _ in self.run(*steps)]

    def close(self) -> None:
        """At the end of its input, a contestant removes its sandboxes."""
        self.process.communicate()

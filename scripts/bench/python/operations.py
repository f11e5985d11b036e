"""The work that is timed. Each action raises if its result is wrong."""

from collections.abc import Callable
from dataclasses import dataclass

from deepagents.backends.protocol import SandboxBackendProtocol

PATH = "/workspace/a.txt"
CONTENT = "\n".join(f"{number:063}" for number in range(64)) + "."


@dataclass(frozen=True)
class Operation:
    name: str
    action: Callable[[SandboxBackendProtocol], None]
    target: float
    """Times faster than the baseline."""


def expect(condition: bool, result: object) -> None:
    if not condition:
        raise RuntimeError(f"wrong result: {result}")


def prepare(sandbox: SandboxBackendProtocol) -> None:
    written = sandbox.write(PATH, CONTENT)
    expect(written.error is None, written)
    counted = sandbox.execute(f"wc -c <{PATH}; exit 3")
    expect((counted.output, counted.exit_code) == ("4096\n", 3), counted)


def run_true(sandbox: SandboxBackendProtocol) -> None:
    result = sandbox.execute("true")
    expect((result.output, result.exit_code) == ("", 0), result)


def read(sandbox: SandboxBackendProtocol) -> None:
    result = sandbox.read(PATH)
    expect(result.file_data is not None and result.file_data["content"] == CONTENT, result)


OPERATIONS = (Operation('execute("true")', run_true, 25), Operation("read 4 KiB", read, 75))

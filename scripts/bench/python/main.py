"""Times each operation on each contestant, and prints it against moonpit's. docs/performance.md gives the method.

main.py IMAGE
"""

import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack

import baseline
import ours
from contestant import Contestant
from deepagents.backends.protocol import SandboxBackendProtocol
from operations import OPERATIONS, Operation, prepare

PEERS: dict[str, Contestant] = {"baseline": baseline}
ROUNDS, TURN_SECONDS = 15, 0.15
ROW = "{:<50} {:>11} {:>11} {:>8}  {}"


def medians(operation: Operation, sandboxes: Sequence[SandboxBackendProtocol]) -> list[float]:
    """They take turns of equal length, so that a busy moment on the machine slows them all."""
    samples: list[list[float]] = [[] for _ in sandboxes]
    for _ in range(ROUNDS):
        for sandbox, times in zip(sandboxes, samples, strict=True):
            turn_ends = time.perf_counter() + TURN_SECONDS
            while (began := time.perf_counter()) < turn_ends:
                operation.action(sandbox)
                times.append(time.perf_counter() - began)
    return [statistics.median(times) for times in samples]


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if seconds < 0.01 else 0}f} ms"


def main(image: str) -> None:
    contestants: list[Contestant] = [ours, *PEERS.values()]
    with ExitStack() as stack:
        sandboxes = [stack.enter_context(contestant.start(image)) for contestant in contestants]
        for sandbox in sandboxes:
            prepare(sandbox)
        results = {operation: medians(operation, sandboxes) for operation in OPERATIONS}

    for column, (name, peer) in enumerate(PEERS.items(), start=1):
        print("\n" + ROW.format("Through Python (medians)", "moonpit", name, "ratio", "target"))
        for operation, times in results.items():
            ratio = times[column] / times[0]
            verdict = f"{operation.target:g}x, {'met' if ratio >= operation.target else 'MISSED'}"
            cells = duration(times[0]), duration(times[column]), f"{ratio:.{2 if ratio < 10 else 0}f}x"
            print(ROW.format(operation.name, *cells, verdict if peer is baseline else ""))
        print(f"{ours.LABEL}, against {peer.LABEL}")


if __name__ == "__main__":
    main(sys.argv[1])

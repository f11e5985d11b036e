"""One contestant in a process of its own, so that its memory and CPU time can be told from the others'.

worker.py MODULE IMAGE

Each line is JSON. It first says its label. Then it answers each list of steps with a list of [seconds, result].
"""

import importlib
import json
import sys
import time
from contextlib import ExitStack

from contestant import Box


def serve(module: str, image: str) -> None:
    contestant = importlib.import_module(module)
    opened: list[tuple[Box, ExitStack]] = []

    def perform(call: str, arguments: list[str], box: int) -> object:
        if call == "open":
            scope = scopes.enter_context(ExitStack())
            opened.append((scope.enter_context(contestant.open_box(image)), scope))
            return opened[-1][0].container_id
        if call == "close":
            opened.pop()[1].close()
            return None
        return getattr(opened[box][0], call)(*arguments)

    print(json.dumps(contestant.LABEL), flush=True)
    with ExitStack() as scopes:
        for line in sys.stdin:
            outcomes = []
            for step in json.loads(line):
                began = time.perf_counter()
                result = perform(**step)
                outcomes.append((time.perf_counter() - began, result or ""))
            print(json.dumps(outcomes), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])

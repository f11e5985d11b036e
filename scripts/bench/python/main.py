"""Runs moonpit and its peers on one engine and image, and prints the report. docs/performance.md gives the method.

main.py BASE_IMAGE
"""

import os
import platform
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import image
import report
import scale
import speed
from contestant import engine
from results import CONTESTANTS, Results
from runner import OPEN, Runner


def setting() -> str:
    info = engine().info()
    return (
        f"Docker {info['ServerVersion']} with {info['Driver']} and cgroup v{info['CgroupVersion']}, "
        f"on {info['NCPU']} {platform.machine()} cores. The load average was {os.getloadavg()[0]:.1f} at the start."
    )


def main(base: str) -> None:
    began, machine = time.monotonic(), setting()

    def announce(what: str) -> None:
        print(f"{time.monotonic() - began:4.0f} s  {what}", file=sys.stderr)

    bench_image = image.build(base)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runners = [stack.enter_context(closing(Runner(name, bench_image))) for name in CONTESTANTS]
        results = Results(machine, {runner.name: runner.receive() for runner in runners})
        # First, before large transfers have grown the heaps.
        for runner in runners:
            announce(f"many sandboxes: {CONTESTANTS[runner.name]}")
            scale.measure(results, runner)
        for runner in runners:
            runner.run(OPEN)
        for work in (speed.operations, speed.cold_start, speed.grep, speed.transfers, speed.whole_job):
            announce(work.__name__.replace("_", " "))
            work(results, runners, scratch)
    announce("done")
    results.save()
    print(f"\n{report.markdown(results)}")


if __name__ == "__main__":
    main(sys.argv[1])

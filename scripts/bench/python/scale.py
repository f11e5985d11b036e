"""What 1, 10 and 100 sandboxes cost one process, at work and idle."""

import os
import time
from collections.abc import Sequence

import psutil
from contestant import engine
from results import COUNTS, OURS, Results
from runner import CLOSE, OPEN, Runner, execute

# A peer stops short of a count that, at its pace so far, it would take longer than this to start.
PEER_SECONDS = float(os.environ.get("PEER_SECONDS", "90"))
IDLE_SECONDS = 2


def family(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    """With that of the children they have waited for."""
    total = 0.0
    for process in processes:
        # The id that clock_getcpuclockid gives on Linux. /proc counts only in hundredths of a second.
        own, times = time.clock_gettime(~process.pid << 3 | 2), process.cpu_times()
        total += own + times.children_user + times.children_system
    return total


def own_memory(processes: Sequence[psutil.Process]) -> int:
    """Without mapped files, which would count once for each process that shares them."""
    return sum(memory.rss - memory.shared for memory in (process.memory_info() for process in processes))


def guest_processes(container_id: str) -> list[psutil.Process]:
    return family(engine().api.inspect_container(container_id)["State"]["Pid"])


def measure(results: Results, runner: Runner) -> None:
    pid, name = runner.process.pid, runner.name
    containers: list[str] = []
    memory: dict[int, int] = {}
    elapsed, cpu_before = 0.0, cpu_seconds(family(pid))
    for count in COUNTS:
        if name not in OURS and len(containers) > 1 and elapsed / len(containers) * count > PEER_SECONDS:
            break
        while len(containers) < count:
            (opening, container_id), (working, _) = runner.run(OPEN, execute("echo up", "up\n"))
            containers.append(container_id)
            elapsed += opening + working
        memory[count] = own_memory(family(pid))
        results.record(f"time {count}", name, elapsed)
        results.record(f"cpu {count}", name, cpu_seconds(family(pid)) - cpu_before)
        results.record(f"memory {count}", name, memory[count])
    count = len(containers)
    runner.run(*(execute(f"echo {box}", f"{box}\n", box) for box in range(0, count, 10)))  # older ones still answer

    time.sleep(0.5)
    guests = [process for container_id in containers for process in guest_processes(container_id)]
    everything = family(pid) + guests
    cpu_before = cpu_seconds(everything)
    time.sleep(IDLE_SECONDS)
    results.record("idle cpu", name, (cpu_seconds(everything) - cpu_before) / IDLE_SECONDS / count)
    results.record("idle host", name, max(memory[count] - memory[1], 0) / (count - 1))
    results.record("idle guest", name, sum(process.memory_info().rss for process in guests) / count)
    runner.run(*[CLOSE] * count)

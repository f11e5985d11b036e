"""The results beside the peers as Markdown: the figures, and each target with its verdict."""

from collections.abc import Callable, Iterator, Sequence

from results import BASELINE, CONTESTANTS, COUNTS, LUA, OURS, PEERS, Results


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.995 else f"{value:.2f}"


def duration(seconds: float) -> str:
    return f"{rounded(seconds)} s" if seconds >= 1 else f"{rounded(seconds * 1e3)} ms"


def size(count: float) -> str:
    return f"{rounded(count / 2**20)} MiB" if count >= 2**20 else f"{round(count / 2**10):,} KiB"


def share(cores: float) -> str:
    return f"{cores:.3%}"


TIMED = {
    "command": "Run a command",
    "read": "Read 4 KiB",
    "write": "Write 4 KiB",
    "edit": "Edit a line",
    "ls": "List 20 files",
    "grep": "Search 100 MB",
    "start": "Cold start",
    "upload": "Upload 256 MiB",
    "download": "Download 256 MiB",
    "job": "The whole job",
}
ROWS: dict[str, tuple[str, Callable[[float], str]]] = {
    **{row: (title, duration) for row, title in TIMED.items()},
    **{f"time {count}": (f"Start {count}: time", duration) for count in COUNTS},
    **{f"cpu {count}": (f"Start {count}: host CPU", duration) for count in COUNTS},
    **{f"memory {count}": (f"Hold {count}: host memory", size) for count in COUNTS},
    "idle host": ("Idle, each: host memory", size),
    "idle guest": ("Idle, each: guest memory", size),
    "idle cpu": ("Idle, each: CPU", share),
}
TIMES_FASTER = {
    "command": 50,
    **dict.fromkeys(("read", "write", "edit", "ls"), 200),
    "start": 2.5,
    "upload": 2,
    "download": 2,
    "job": 100,
}
# The row, its yardstick, what that is, and the most that the one may be of the other.
NEAR = (("command", "spawn", "the floor", 1.6), ("grep", "gnu grep", "GNU grep", 1.1))
UNDER = {"idle host": 256 << 10, "idle guest": 1 << 20, "idle cpu": 1e-5}


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def judged(text: str, is_met: bool) -> str:
    return text if is_met else f"**{text}, missed**"


def winners(results: Results, row: str, ours: str) -> list[str]:
    """The peers that beat one of our columns, by enough to show in the table."""
    figures, show = results.figures[row], ROWS[row][1]
    better = (peer for peer in PEERS if peer in figures and figures[peer] < figures[ours])
    return [PEERS[peer] for peer in better if show(figures[peer]) != show(figures[ours])]


def figure_rows(results: Results) -> Iterator[list[str]]:
    for row, (title, show) in ROWS.items():
        figures = results.figures[row]
        cells = {name: show(figures[name]) if name in figures else "not run" for name in CONTESTANTS}
        for ours in OURS:
            if winners(results, row, ours):
                cells[ours] = f"**{cells[ours]}, lost**"
        yield [title, *cells.values()]


def target_rows(results: Results) -> Iterator[list[str]]:
    figures = results.figures
    for row, least in TIMES_FASTER.items():
        ratios = (figures[row][BASELINE] / figures[row][ours] for ours in OURS)
        cells = (judged(rounded(ratio), ratio >= least) for ratio in ratios)
        yield [TIMED[row], f"{least} times faster than the baseline", *cells]
    for row, yardstick, name, most in NEAR:
        ratios = (figures[row][ours] / figures[yardstick].get(ours, figures[yardstick][LUA]) for ours in OURS)
        cells = (judged(f"{ratio:.2f}", ratio <= most) for ratio in ratios)
        yield [TIMED[row], f"Within {most} times {name}", *cells]
    for row, limit in UNDER.items():
        title, show = ROWS[row]
        cells = (judged(show(figures[row][ours]), figures[row][ours] < limit) for ours in OURS)
        yield [title, f"Under {show(limit)}", *cells]
    losses = (sum(bool(winners(results, row, ours)) for row in ROWS) for ours in OURS)
    yield ["Every row", "None lost to a peer", *(judged(f"{count} lost", count == 0) for count in losses)]


def markdown(results: Results) -> str:
    floors = [
        [title, duration(results.figures[row][LUA])]
        for row, title in (
            ("spawn", "Spawning `sh -c true` inside the container"),
            ("echo", "One byte to `cat` and back, over the engine's stream"),
            ("gnu grep", "GNU grep on the same 100 MB, in the same container"),
        )
    ]
    parts = (
        results.setting,
        table(["Work", *CONTESTANTS.values()], list(figure_rows(results))),
        table(["Floor", "Time"], floors),
        table(["Work", "Target", *OURS.values()], list(target_rows(results))),
        table(["Column", "What ran"], [[title, results.labels[name]] for name, title in CONTESTANTS.items()]),
    )
    return "\n\n".join(parts)

"""Writes the results in build/bench into docs/performance.md and its chart. A part that was not run stays as it is."""

import json
import re
import sys
from pathlib import Path

import chart
import report
from results import FOLDER, ROOT, Results

PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/performance.svg"


def lua_tables(path: Path) -> str:
    """What measure.lua saved, as one table."""
    rows, tables = [], json.loads(path.read_text())
    for saved in tables:
        if len(tables) > 1:
            rows.append([f"*{saved['title']}*", "", ""])
        for name, ours, theirs, ratio, target in saved["rows"]:
            # Details without a target are left to the terminal.
            if target or not name.startswith(" "):
                figure = f"{ours} against {theirs}: {ratio}" if theirs else ours
                wanted, _, verdict = target.rpartition(", ")
                rows.append([name.strip(), report.judged(figure, verdict != "MISSED"), wanted])
    return report.table(["Work", "Measured", "Target"], rows)


def refreshed(block: re.Match[str]) -> str:
    part = block[1]
    if not (path := FOLDER / f"{part}.json").exists():
        print(f"kept the figures of {part}, which has not been run")
        return block[0]
    if part == "peers":
        results = Results.load()
        CHART.write_text(chart.svg(results))
        figures = f"![The time of each contestant for each kind of work]({CHART.name})\n\n{report.markdown(results)}"
    else:
        figures = lua_tables(path)
    print(f"wrote the figures of {part}")
    return f"<!-- figures: {part} -->\n{figures}\n<!-- end -->"


if __name__ == "__main__":
    if not any(FOLDER.glob("*.json")):
        sys.exit("there are no results in build/bench: run make bench first")
    PAGE.write_text(re.sub(r"<!-- figures: (\w+) -->.*?<!-- end -->", refreshed, PAGE.read_text(), flags=re.DOTALL))

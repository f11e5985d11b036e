"""What a run beside the peers leaves for the report."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
FOLDER = ROOT / "build/bench"

# Each but the first is the name of a module here.
LUA, PYTHON, BASELINE = "lua", "ours", "baseline"
OURS = {LUA: "moonpit, Lua", PYTHON: "moonpit, Python"}
PEERS = {BASELINE: "Baseline", "openai_agents": "OpenAI SDK", "swe_rex": "SWE-ReX", "docker_cli": "docker CLI"}
CONTESTANTS = OURS | PEERS
COUNTS = (1, 10, 100)  # of sandboxes


@dataclass
class Results:
    setting: str
    labels: dict[str, str]
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
    """By row, then by contestant. Less is better."""

    def record(self, row: str, contestant: str, value: float) -> None:
        self.figures.setdefault(row, {})[contestant] = value

    def save(self) -> None:
        FOLDER.mkdir(parents=True, exist_ok=True)
        (FOLDER / "peers.json").write_text(json.dumps(asdict(self), indent=1))

    @staticmethod
    def load() -> "Results":
        return Results(**json.loads((FOLDER / "peers.json").read_text()))

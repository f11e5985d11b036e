"""What the benchmarks ask of each sandbox that they compare.

A contestant is a module with a LABEL, which says what really runs, and a context manager `open_box(image)`.
"""

import shlex
from abc import ABC, abstractmethod
from functools import cache

import docker

# The conformance suite wants 500 KiB of output whole, which the default cap of 64 KiB would cut.
MAX_OUTPUT = 1 << 20


@cache
def engine() -> docker.DockerClient:
    return docker.from_env(timeout=300)


class Box(ABC):
    """Every call raises if it fails. The defaults are what a user writes for a sandbox that lacks the call."""

    container_id: str

    @abstractmethod
    def execute(self, command: str) -> str: ...

    @abstractmethod
    def read(self, path: str) -> str: ...

    @abstractmethod
    def write(self, path: str, content: str) -> None: ...

    @abstractmethod
    def upload(self, host_path: str, path: str) -> None: ...

    @abstractmethod
    def download(self, path: str, host_path: str) -> None: ...

    def upload_tree(self, host_path: str, path: str) -> None:
        self.upload(host_path, path)

    def download_tree(self, path: str, host_path: str) -> None:
        self.download(path, host_path)

    def edit(self, path: str, old: str, new: str) -> None:
        self.write(path, self.read(path).replace(old, new))

    def ls(self, path: str) -> list[str]:
        """Names or paths, in any order."""
        return self.execute(shlex.join(["ls", "-A", path])).splitlines()

    def grep(self, text: str, path: str) -> list[str]:
        """Each match as path:line:text, in any order."""
        return self.execute(shlex.join(["grep", "-rnF", text, path])).splitlines()


def require(condition: bool, result: object) -> None:
    if not condition:
        raise RuntimeError(f"a call failed: {result!r:.500}")

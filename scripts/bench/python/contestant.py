"""What the benchmarks ask of each sandbox that they compare."""

from contextlib import AbstractContextManager
from typing import Protocol

from deepagents.backends.protocol import SandboxBackendProtocol

# The conformance suite wants 500 KiB of output whole, which the default cap of 64 KiB would cut.
MAX_OUTPUT = 1 << 20


class Contestant(Protocol):
    """A module with these two members."""

    @property
    def LABEL(self) -> str:
        """What really runs, with its version."""

    def start(self, image: str) -> AbstractContextManager[SandboxBackendProtocol]:
        """A new sandbox, with /workspace as its working directory. Leaving the block removes it."""

"""moonpit, through its Python package."""

from contextlib import AbstractContextManager

import moonpit
from contestant import MAX_OUTPUT
from deepagents.backends.protocol import SandboxBackendProtocol

LABEL = f"moonpit {moonpit.__version__}"


def start(image: str) -> AbstractContextManager[SandboxBackendProtocol]:
    return moonpit.ManagedContainerSandbox(None, moonpit.ContainerSpec(image=image), max_output_size=MAX_OUTPUT)

"""moonpit, through its Python package."""

from contextlib import AbstractContextManager

import moonpit
from deepagents.backends.protocol import SandboxBackendProtocol

LABEL = f"moonpit {moonpit.__version__}"


def start(image: str) -> AbstractContextManager[SandboxBackendProtocol]:
    return moonpit.ManagedContainerSandbox(None, moonpit.ContainerSpec(image=image))

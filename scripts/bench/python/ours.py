"""moonpit, through its Python package."""

from collections.abc import Iterator
from contextlib import contextmanager

import moonpit
from backend import BackendBox
from contestant import MAX_OUTPUT, Box

LABEL = f"moonpit {moonpit.__version__} from Python"


class StreamingBox(BackendBox):
    """Transfers go by host path, as docs/agents.md advises."""

    sandbox: moonpit.ContainerSandbox

    def upload(self, host_path: str, path: str) -> None:
        self.sandbox.call("upload", host_path=host_path, path=path)

    def download(self, path: str, host_path: str) -> None:
        self.sandbox.call("download", path=path, host_path=host_path)

    upload_tree, download_tree = upload, download


def start(image: str) -> moonpit.ManagedContainerSandbox:
    return moonpit.ManagedContainerSandbox(None, moonpit.ContainerSpec(image=image), max_output_size=MAX_OUTPUT)


@contextmanager
def open_box(image: str) -> Iterator[Box]:
    with start(image) as sandbox:
        yield StreamingBox(sandbox)

"""agent-container-sandbox where it is installed. Otherwise a stand-in that makes the same calls to the engine."""

import io
import posixpath
import tarfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec

import docker
from backend import BackendBox
from contestant import MAX_OUTPUT, Box, engine
from deepagents.backends.protocol import (
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    SandboxBackendProtocol,
)
from deepagents.backends.sandbox import BaseSandbox
from docker.errors import NotFound
from docker.models.containers import Container

IS_REAL = find_spec("agent_container_sandbox") is not None
LABEL = (
    f"agent-container-sandbox {version('agent-container-sandbox')}"
    if IS_REAL
    else f"a stand-in for agent-container-sandbox: BaseSandbox over the Docker SDK {version('docker')}"
) + f", under deepagents {version('deepagents')}"

WORKING_DIR = "/workspace"
TIMEOUT = 150


class ExecSandbox(BaseSandbox):
    """One exec for each command, and one archive for each file."""

    def __init__(self, container: Container) -> None:
        self.container = container

    @property
    def id(self) -> str:
        return self.container.short_id

    def run(self, *argv: str) -> ExecuteResponse:
        exit_code, output = self.container.exec_run(list(argv), workdir=WORKING_DIR)
        assert isinstance(output, bytes)
        text = output[:MAX_OUTPUT].decode(errors="replace")
        return ExecuteResponse(output=text, exit_code=exit_code, truncated=len(output) > MAX_OUTPUT)

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self.run("timeout", "-k", "2", str(timeout or TIMEOUT), "sh", "-c", command)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self.upload(posixpath.join(WORKING_DIR, path), content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self.download(path) for path in paths]

    def upload(self, path: str, content: bytes) -> FileUploadResponse:
        folder, name = posixpath.split(path)
        if self.run("mkdir", "-p", folder).exit_code != 0:
            return FileUploadResponse(path=path, error="permission_denied")
        if self.run("test", "-d", path).exit_code == 0:
            return FileUploadResponse(path=path, error="is_directory")
        entry = tarfile.TarInfo(name)
        entry.size, entry.mtime = len(content), int(time.time())
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.addfile(entry, io.BytesIO(content))
        self.container.put_archive(folder, packed.getvalue())
        return FileUploadResponse(path=path)

    def download(self, path: str) -> FileDownloadResponse:
        try:
            chunks, _ = self.container.get_archive(posixpath.join(WORKING_DIR, path))
        except NotFound:
            return FileDownloadResponse(path=path, error="file_not_found")
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            file = archive.extractfile(archive.getmembers()[0])
            if file is None:
                return FileDownloadResponse(path=path, error="is_directory")
            return FileDownloadResponse(path=path, content=file.read())


@cache
def cpus() -> int:
    return min(int(engine().info()["NCPU"]), 2)


@contextmanager
def start_stand_in(client: docker.DockerClient, image: str) -> Iterator[ExecSandbox]:
    client.images.get(image)
    container = client.containers.create(
        image,
        entrypoint=["sleep", "3600"],
        working_dir=WORKING_DIR,
        mem_limit="2g",
        memswap_limit="2g",
        nano_cpus=cpus() * 10**9,
        pids_limit=512,
        network_mode="none",
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
    )
    try:
        container.start()
        sandbox = ExecSandbox(container)
        sandbox.run("mkdir", "-p", WORKING_DIR)
        container.reload()
        for probe in (("timeout", "-k", "2", "5", "true"), ("python3", "-c", "")):
            if sandbox.run(*probe).exit_code != 0:
                raise RuntimeError(f"the baseline needs {probe[0]} in {image}")
        yield sandbox
    finally:
        container.remove(force=True, v=True)


def start(image: str) -> AbstractContextManager[SandboxBackendProtocol]:
    if not IS_REAL:
        return start_stand_in(engine(), image)
    from agent_container_sandbox import ContainerSpec, ManagedContainerSandbox

    managed: AbstractContextManager[SandboxBackendProtocol]
    managed = ManagedContainerSandbox(engine(), ContainerSpec(image=image), max_output_size=MAX_OUTPUT)
    return managed


@contextmanager
def open_box(image: str) -> Iterator[Box]:
    with start(image) as sandbox:
        yield BackendBox(sandbox)

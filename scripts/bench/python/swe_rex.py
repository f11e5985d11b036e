"""SWE-ReX's Docker deployment, with its server already in the image."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from contestant import Box
from docker_cli import docker
from swerex.deployment.docker import DockerDeployment
from swerex.runtime.abstract import Command, ReadFileRequest, UploadRequest, WriteFileRequest

LABEL = f"SWE-ReX {version('swe-rex')}"

logging.disable(logging.INFO)
wait = asyncio.new_event_loop().run_until_complete


class RexBox(Box):
    def __init__(self, deployment: DockerDeployment) -> None:
        self.runtime, self.container_id = deployment.runtime, deployment.container_name

    def execute(self, command: str) -> str:
        # Quicker than a command in one of its bash sessions, which go through a terminal.
        return str(wait(self.runtime.execute(Command(command=command, shell=True, check=True))).stdout)

    def read(self, path: str) -> str:
        return str(wait(self.runtime.read_file(ReadFileRequest(path=path))).content)

    def write(self, path: str, content: str) -> None:
        wait(self.runtime.write_file(WriteFileRequest(path=path, content=content)))

    def upload(self, host_path: str, path: str) -> None:
        wait(self.runtime.upload(UploadRequest(source_path=host_path, target_path=path)))

    def download(self, path: str, host_path: str) -> None:
        # It has no download, and reads only text.
        docker("cp", f"{self.container_id}:{path}", host_path)


@contextmanager
def open_box(image: str) -> Iterator[Box]:
    deployment = DockerDeployment(image=image, pull="never")
    try:
        wait(deployment.start())
        yield RexBox(deployment)
    finally:
        wait(deployment.stop())

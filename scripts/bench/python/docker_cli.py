"""The docker program: one `exec` or `cp` for each call."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from contestant import Box, require


def docker(*arguments: str, stdin: str = "") -> str:
    result = subprocess.run(["docker", *arguments], input=stdin, capture_output=True, text=True)
    require(result.returncode == 0, result)
    return result.stdout


LABEL = f"the docker CLI {docker('version', '--format', '{{.Client.Version}}').strip()}"


class CliBox(Box):
    def __init__(self, container_id: str) -> None:
        self.container_id = container_id

    def execute(self, command: str) -> str:
        return docker("exec", self.container_id, "sh", "-c", command)

    def read(self, path: str) -> str:
        return docker("exec", self.container_id, "cat", path)

    def write(self, path: str, content: str) -> None:
        docker("exec", "--interactive", self.container_id, "sh", "-c", 'cat >"$0"', path, stdin=content)

    def edit(self, path: str, old: str, new: str) -> None:
        docker("exec", self.container_id, "sed", "-i", f"s/{old}/{new}/", path)

    def upload(self, host_path: str, path: str) -> None:
        docker("cp", host_path, f"{self.container_id}:{path}")

    def download(self, path: str, host_path: str) -> None:
        docker("cp", f"{self.container_id}:{path}", host_path)


@contextmanager
def open_box(image: str) -> Iterator[Box]:
    container_id = docker("run", "--detach", "--pull=never", "--network=none", image, "sleep", "3600").strip()
    try:
        yield CliBox(container_id)
    finally:
        docker("rm", "--force", container_id)

"""Any Deep Agents backend as a Box."""

from pathlib import Path

from contestant import Box, require
from deepagents.backends.protocol import SandboxBackendProtocol


class BackendBox(Box):
    def __init__(self, sandbox: SandboxBackendProtocol) -> None:
        self.sandbox, self.container_id = sandbox, sandbox.id

    def execute(self, command: str) -> str:
        result = self.sandbox.execute(command)
        require(result.exit_code == 0, result)
        return result.output

    def read(self, path: str) -> str:
        result = self.sandbox.read(path)
        assert result.file_data, result
        return result.file_data["content"]

    def write(self, path: str, content: str) -> None:
        result = self.sandbox.write(path, content)
        require(result.error is None, result)

    def edit(self, path: str, old: str, new: str) -> None:
        result = self.sandbox.edit(path, old, new)
        require(result.error is None, result)

    def ls(self, path: str) -> list[str]:
        result = self.sandbox.ls(path)
        assert result.entries, result
        return [entry["path"] for entry in result.entries]

    def grep(self, text: str, path: str) -> list[str]:
        result = self.sandbox.grep(text, path)
        assert result.matches, result
        return [f"{match['path']}:{match['line']}:{match['text']}" for match in result.matches]

    def upload(self, host_path: str, path: str) -> None:
        self.put({path: Path(host_path)})

    def download(self, path: str, host_path: str) -> None:
        self.get({path: Path(host_path)})

    def upload_tree(self, host_path: str, path: str) -> None:
        files = filter(Path.is_file, Path(host_path).rglob("*"))
        self.put({f"{path}/{file.relative_to(host_path)}": file for file in files})

    def download_tree(self, path: str, host_path: str) -> None:
        names = self.execute(f"find {path} -type f -printf '%P\\n'").splitlines()
        self.get({f"{path}/{name}": Path(host_path, name) for name in names})

    def put(self, files: dict[str, Path]) -> None:
        for result in self.sandbox.upload_files([(path, file.read_bytes()) for path, file in files.items()]):
            require(result.error is None, result)

    def get(self, files: dict[str, Path]) -> None:
        for result, file in zip(self.sandbox.download_files(list(files)), files.values(), strict=True):
            assert result.content is not None, result
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(result.content)

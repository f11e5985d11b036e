"""The image that every contestant runs: the test image, and SWE-ReX's server."""

import io
import sys
import tarfile
from importlib.metadata import distribution

from contestant import engine
from packaging.requirements import Requirement

IMAGE = "moonpit-test/bench"
PYTHON = f"python3.{sys.version_info.minor}"
PACKAGES = f"usr/local/lib/{PYTHON}/dist-packages"
# Compiled ahead, as pip would leave it: otherwise the server would compile itself at every start.
INSTALL = f"""
    command -v {PYTHON} || {{ echo "the host's Python must be the version that the image has"; exit 1; }}
    printf '#!/usr/bin/python3\\nfrom swerex.server import main\\nmain()\\n' >/usr/local/bin/swerex-remote
    chmod +x /usr/local/bin/swerex-remote
    python3 -m compileall -q /{PACKAGES} /usr/lib/{PYTHON}
    swerex-remote --version
    mkdir /workspace
"""


def with_dependencies(name: str) -> set[str]:
    needs = map(Requirement, distribution(name).requires or [])
    needed = (need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""}))
    return {distribution(name).name}.union(*map(with_dependencies, needed))


def pack_server() -> bytes:
    """From this environment, since a private engine reaches no package index."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        for name in with_dependencies("swe-rex"):
            for file in distribution(name).files or []:
                if file.parts[0] != ".." and file.suffix != ".pyc":
                    archive.add(file.locate(), f"{PACKAGES}/{file}")
    return packed.getvalue()


def build(base: str) -> str:
    container = engine().containers.create(base, ["sh", "-ec", INSTALL], network_mode="none")
    try:
        container.put_archive("/", pack_server())
        container.start()
        if container.wait()["StatusCode"] != 0:
            raise RuntimeError(f"cannot build {IMAGE}: {container.logs().decode()}")
        container.commit(IMAGE, changes='CMD ["sh"]')
    finally:
        container.remove(force=True)
    return IMAGE

"""A bundle's files as a temporary folder, which is what every library can load a model from."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from echowell.errors import failing_as

# A file in the folder or in a subfolder. No name may lead out of the folder.
NAME = re.compile(r"(\w+/)?\w[\w.-]*")

_folders: dict[str, str] = {}
_owners: dict[Path, int] = {}


def unpacked(files: Mapping[str, memoryview]) -> str:
    """The path of a folder of these files, which lasts until the process ends.

    Equal files share a folder. Raises `ValueError` for a bad name, and `EchowellError` if writing fails.
    """
    if not all(map(NAME.fullmatch, files)):
        raise ValueError("a bundled file has an invalid name")
    key = repr([(name, hashlib.sha256(content).digest()) for name, content in files.items()])
    if not (key in _folders and all(Path(_folders[key], name).exists() for name in files)):
        with failing_as("cannot unpack the model's embedding (set TMPDIR to a writable folder with room)"):
            folder = Path(tempfile.mkdtemp(prefix="echowell-")).resolve()
            _owners[folder] = os.getpid()
            for name, content in files.items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_bytes(content)
        _folders[key] = str(folder)
    return _folders[key]


def is_unpacked(path: str) -> bool:
    return path in map(str, list(_owners))


@atexit.register
def remove_all() -> None:
    """Delete this process's folders. A forked child leaves its parent's alone."""
    for folder, owner in _owners.items():
        if owner == os.getpid():
            shutil.rmtree(folder, ignore_errors=True)

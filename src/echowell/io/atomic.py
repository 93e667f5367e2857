"""Writing a file so that it is either whole or as it was before."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from echowell.errors import EchowellError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, rather than after long work, if `path` cannot be written."""
    target = Path(path)
    if target.is_dir():
        raise EchowellError(f"cannot write {path}: it is a folder; give a file name")
    if not target.parent.is_dir():
        raise EchowellError(f"cannot write {path}: there is no folder {target.parent}; create it first")
    if not os.access(target.parent, os.W_OK):
        raise EchowellError(f"cannot write {path}: its folder is read-only; choose another")
    if target.exists() and not os.access(target, os.W_OK):
        raise EchowellError(f"cannot write {path}: it is write-protected; choose another name")


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    with open_atomically(path) as file:
        file.write(content)


@contextmanager
def open_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write in pieces, which takes the place of `path` only if the block ends without an error."""
    check_writable(path)
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # A device or a pipe, which renaming would destroy.
        with Path(path).open("wb") as file:
            yield file
        return
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):  # It is about another file.
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)

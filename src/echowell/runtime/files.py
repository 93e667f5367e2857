"""The files that echowell writes: each is whole or as it was before, and downloads go in one cache."""

import errno
import os
import secrets
import shutil
import tempfile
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


def cache_folder(name: str) -> Path:
    """The path of a folder under `ECHOWELL_CACHE`, or else under the user's cache. It may not exist yet."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "echowell")
    return Path(os.environ.get("ECHOWELL_CACHE") or usual, name)


def is_filled(folder: Path) -> bool:
    """Whether the cache has this folder. Unlike `Path.is_dir`, it does not raise where it may not look."""
    return os.access(folder, os.R_OK)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield an empty folder to fill, which then becomes `folder`, whole or not at all.

    Files put beside the yielded folder are deleted. If another process fills `folder` first, its files stay.
    Raises an `EchowellError` if the cache cannot be written.
    """
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".", dir=folder.parent)
    except OSError as error:
        raise _unwritable(folder, error) from error
    with scratch:
        try:
            (staged := Path(scratch.name, folder.name)).mkdir()
            yield staged
            staged.rename(folder)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _unwritable(folder, error) from error
            if not folder.is_dir():
                raise


def _unwritable(folder: Path, error: OSError) -> EchowellError:
    return EchowellError(
        f"cannot write to the cache {folder.parent} ({error.strerror}): "
        "set ECHOWELL_CACHE to a folder that can be written"
    )

"""The files that echowell writes: each is whole or as it was before, and downloads go in one cache."""

import errno
import os
import re
import secrets
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

from echowell.errors import EchowellError

Kind = Literal[
    "model", "stream", "model in C", "picture", "workbook", "labelling sheet", "labelled table", "text file"
]
# How a file of each kind begins. The first match counts.
BEGINNINGS: dict[Kind, bytes] = {
    "stream": rb'.{4}\0{4}\{.*"format":"echowell","model":"\{\\"part\\": \\"stream',
    "model": rb'.{4}\0{4}\{.*"format": ?"echowell"',
    "model in C": rb"/\* \w+\.h: an echowell ",
    "picture": rb"\x89PNG|%PDF|<\?xml|<svg",
    "workbook": rb"PK\x03\x04",
    "labelling sheet": rb"(\{\s*\"\w+\":)?\W*row[\W\d_]+(best_guess|suggested)",
    "labelled table": rb"(?i)(?![^\n]*(predict|score))[^\n{]*([,;\t]\W*labels?\b|labels?\W?[,;\t])[^\n]*\n",
    "text file": rb"\xff\xfe|\xfe\xff|[^\0]*\Z",
}
SHEET_IN_WORKBOOK = rb">row(<[^>]*>)+(best_guess|suggested)"
SNIFFED_BYTES, LONGEST_HEADER = 4096, 100_000_000


def check_writable(path: str | os.PathLike[str], kind: Kind | None = None) -> None:
    """Fail now, rather than after long work, if `path` cannot be written.

    A file of this `kind` replaces only its own kind. A labelling sheet replaces nothing.
    """
    target = Path(path)
    if target.is_dir():
        raise EchowellError(f"cannot write {path}: it is a folder; give a file name")
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise EchowellError(f"cannot write {path}: there is no folder {target.parent}, or it is read-only")
    if target.exists() and not os.access(target, os.W_OK):
        raise EchowellError(f"cannot write {path}: it is write-protected; choose another name")
    if kind and target.is_file() and target.stat().st_size:
        if kind == "labelling sheet":
            raise EchowellError(f"{path} exists, and may hold labels: choose another name, or --overwrite")
        if (found := _kind_of(target)) != kind:
            fault = f"is a {found}, not a {kind}" if found else f"is not a {kind}"
            raise EchowellError(f"{path} {fault}, and would be lost: choose another name, or delete it")


def _kind_of(path: Path) -> Kind | None:
    with path.open("rb") as file:
        start = file.read(SNIFFED_BYTES)
        if (header := int.from_bytes(start[:8], "little")) <= LONGEST_HEADER:  # As safetensors begins.
            start += file.read(header)
    if start.startswith(b"PK"):  # A workbook's header is among the first strings of one of its parts.
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as book:
            parts = {"xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"}.intersection(book.namelist())
            if any(re.search(SHEET_IN_WORKBOOK, book.open(part).read(SNIFFED_BYTES)) for part in parts):
                return "labelling sheet"
    return next((kind for kind, pattern in BEGINNINGS.items() if re.match(pattern, start, re.DOTALL)), None)


def write_atomically(path: str | os.PathLike[str], content: bytes, kind: Kind = "text file") -> None:
    with open_atomically(path, kind) as file:
        file.write(content)


@contextmanager
def open_atomically(path: str | os.PathLike[str], kind: Kind | None = "text file") -> Iterator[BinaryIO]:
    """A file to write in pieces, which takes the place of `path` only if the block ends without an error."""
    check_writable(path, kind)
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # A device or a pipe, which renaming would destroy.
        with Path(path).open("wb") as file:
            yield file
        return
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    mode = target.stat().st_mode & 0o777 if target.exists() else 0o666
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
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
    staged = None
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            (staged := Path(scratch, folder.name)).mkdir()
            yield staged
            staged.rename(folder)
    except OSError as error:
        if staged is None or error.errno in (errno.ENOSPC, errno.EDQUOT):
            fault = f"cannot write to the cache {folder.parent} ({error.strerror})"
            raise EchowellError(f"{fault}: set ECHOWELL_CACHE to a folder that can be written") from error
        if not folder.is_dir():
            raise

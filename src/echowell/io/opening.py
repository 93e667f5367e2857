"""Find a user's files, and open one, or standard input, as a stream of decompressed bytes."""

import glob
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from echowell.errors import EchowellError
from echowell.io import size_limits

STANDARD_INPUT = "-"
GZIP_MAGIC = b"\x1f\x8b"
BUFFER_SIZE = 2**16

Paths = str | Path | Sequence[str | Path]

# A pipe can be read only once, so what a peek takes from one waits here for the next reader.
_peeked: dict[str, "_Input"] = {}


def expand(paths: Paths) -> list[str]:
    """The paths, with each pattern such as `parts/*.csv` replaced by its matches in order of name."""
    found = []
    for path in map(str, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if os.path.lexists(path) or glob.escape(path) == path:
            found.append(path)
        elif matches := sorted(glob.glob(path, recursive=True)):  # noqa: PTH207
            found += matches
        else:
            raise FileNotFoundError(f"{path}: no file matches. Check the pattern and the folder.")
    if not found or not all(found):
        raise EchowellError("a path is empty. Give the path of a readable file.")
    return found


def name_of(path: str | Path) -> str:
    """What messages call a file."""
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def suffix_of(path: str | Path) -> str:
    """In lower case, looking through `.gz`."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def is_pipe(path: str | Path) -> bool:
    return str(path) == STANDARD_INPUT or not Path(path).is_file()


@contextmanager
def open_bytes(path: str | Path, *, peek: bool = False) -> Iterator[io.BufferedReader]:
    """The contents, unpacked if they are gzip. After a `peek`, even a pipe can be read from its start."""
    raw = _peeked.pop(str(path), None) or _Input(_open(path))
    raw.rewind(record=peek and is_pipe(path))
    try:
        stream = _buffered(raw.read)
        yield _unzipped(name_of(path), stream, raw) if stream.peek().startswith(GZIP_MAGIC) else stream
    finally:
        if raw.record:
            _peeked[str(path)] = raw
        elif str(path) != STANDARD_INPUT:
            raw.file.close()


def _open(path: str | Path) -> BinaryIO:
    if str(path) == STANDARD_INPUT:
        return sys.stdin.buffer
    try:
        return Path(path).open("rb")
    except FileNotFoundError:
        raise FileNotFoundError(f"{path}: no such file. Check the name and the folder.") from None
    except OSError as error:
        raise EchowellError(f"{path}: {error.strerror}. Give the path of a readable file.") from None


class _Input:
    """An open file that can keep what it reads, to give it again."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.kept, self.has_ended = file, io.BytesIO(), False

    def rewind(self, record: bool) -> None:
        self.record, self.position = record, self.kept.seek(0)

    def read(self, size: int) -> bytes:
        data = self.kept.read(size)
        if len(data) < size and not self.has_ended:  # A terminal would wait for a second Ctrl-D.
            more = self.file.read(size - len(data))
            if self.record:
                self.kept.write(more)
            data += more
            self.has_ended = len(data) < size
        self.position += len(data)
        return data


class _Raw(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _buffered(read: Callable[[int], bytes]) -> io.BufferedReader:
    """A stream whose first `peek` is a full buffer, which those of pipes and of gzip are not."""
    return io.BufferedReader(_Raw(read), BUFFER_SIZE)


def _unzipped(name: str, packed: io.BufferedReader, raw: _Input) -> io.BufferedReader:
    archive = gzip.GzipFile(fileobj=packed)

    def read(size: int) -> bytes:
        try:
            data = archive.read(size)
            unpacked = archive.tell()
        except (gzip.BadGzipFile, EOFError, zlib.error):
            problem = "the gzip data is damaged or cut short. Copy the file again."
            raise EchowellError(f"{name}: {problem}") from None
        if size_limits.expands_too_far(raw.position, unpacked):
            raise EchowellError(f"{name}: {size_limits.TOO_EXPANDED}")
        return data

    return _buffered(read)

"""Find a user's files, and open one, or standard input, as a stream of decompressed bytes."""

import glob
import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from echowell.data import size_limits
from echowell.errors import EchowellError

STANDARD_INPUT = "-"
GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
PARQUET_MAGIC = b"PAR1\x15"
# How many bytes of a file can be looked at without using them up.
HEAD_SIZE = 2**20

Paths = str | Path | Sequence[str | Path]

# A pipe can be opened only once, so one whose head was looked at waits here for its reader.
_peeked: dict[str, tuple[io.BufferedReader, ExitStack]] = {}


def listed(paths: Paths) -> list[str]:
    return list(map(str, [paths] if isinstance(paths, str | os.PathLike) else paths))


def expand(paths: Paths) -> list[str]:
    """The paths, with each pattern such as `parts/*.csv` replaced by its matches in order of name."""
    found = []
    for path in listed(paths):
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
    """The file's suffix in lower case; for `a.csv.gz`, that is `.csv`."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: str | Path, *, peek: bool = False) -> Iterator[io.BufferedReader]:
    """The contents of a file, unpacked if they are gzip. A workbook or a Parquet file is seekable.

    A caller that sets `peek` must call only the stream's `peek`. Even a pipe can then be opened again.
    """
    is_pipe = str(path) == STANDARD_INPUT or not Path(path).is_file()
    stream, opened = _peeked.pop(str(path), (None, ExitStack()))
    with opened:
        try:
            stream = stream or _open(path, opened, only_head=peek and not is_pipe)
            if peek and is_pipe:
                _peeked[str(path)] = stream, opened.pop_all()
            yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error):
            problem = "the gzip data is damaged or cut short. Copy the file again."
            raise EchowellError(f"{name_of(path)}: {problem}") from None


def _open(path: str | Path, opened: ExitStack, only_head: bool) -> io.BufferedReader:
    try:
        file = sys.stdin.buffer if str(path) == STANDARD_INPUT else Path(path).open("rb")  # noqa: SIM115
    except FileNotFoundError:
        raise FileNotFoundError(f"{path}: no such file. Check the name and the folder.") from None
    except OSError as error:
        raise EchowellError(f"{path}: {error.strerror}. Give the path of a readable file.") from None
    stream = opened.enter_context(_buffered(file))
    if len(head := stream.peek()) < HEAD_SIZE:  # That is all. Asked again, a terminal would wait for more.
        stream = _buffered(io.BytesIO(head))
    elif head.startswith((GZIP_MAGIC, ZIP_MAGIC, PARQUET_MAGIC)) and not stream.seekable():
        stream = opened.enter_context(_copy_on_disk(stream))
    if not head.startswith(GZIP_MAGIC):
        return stream
    archive = gzip.GzipFile(fileobj=stream)
    # Unpacking is far quicker than parsing, so the limit is checked in a pass of its own.
    while not only_head and archive.tell() <= size_limits.FREE_EXPANSION and archive.read(HEAD_SIZE):
        if size_limits.expands_too_far(stream.tell(), archive.tell()):
            raise EchowellError(f"{name_of(path)}: {size_limits.TOO_EXPANDED}")
    archive.rewind()
    stream = _buffered(archive)
    is_indexed = not only_head and stream.peek().startswith((ZIP_MAGIC, PARQUET_MAGIC))
    return opened.enter_context(_copy_on_disk(stream)) if is_indexed else stream


def _buffered(stream: Any) -> io.BufferedReader:
    """A stream whose first `peek` gives HEAD_SIZE bytes, which those of pipes and of gzip do not."""
    return io.BufferedReader(stream, HEAD_SIZE)


def _copy_on_disk(stream: io.BufferedReader) -> io.BufferedReader:
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return _buffered(copy)

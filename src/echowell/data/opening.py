"""Find a user's files, and open each as a stream of decompressed bytes."""

import glob
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO, Any, Self
from urllib.parse import unquote

from echowell.data import size_limits
from echowell.errors import EchowellError
from echowell.runtime.limits import require_allowed

STANDARD_INPUT = "-"
GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
PARQUET_MAGIC = b"PAR1\x15"
# How many bytes of a file can be looked at without using them up.
HEAD_SIZE = 2**20

SHARD_NAME = re.compile(r"(?i)part-\d{5}.*|.*\.(csv|tsv|jsonl?|ndjson|parquet|xlsx|part)(\.gz)?")
LEFT_BY_SYSTEMS = re.compile(r"\..*|__MACOSX|Thumbs\.db|desktop\.ini|_SUCCESS|_(?:common_)?metadata")
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(eq=False)
class File:
    """A file or a folder, standard input, or data that is already in memory."""

    name: str
    """What messages call it."""
    path: Path | None = None
    content: Any = None
    """Bytes, a frame, or a list of rows. With neither this nor a path, the file is standard input."""
    partition: dict[str, str] = field(default_factory=dict)
    """The cells that folders named `column=value` give to each of its rows."""
    _peeked: tuple[io.BufferedReader, ExitStack] | None = None
    """A pipe can be opened only once, so after a look at its head it waits here for its reader."""

    @classmethod
    def at(cls, path: str | Path) -> Self:
        return cls("standard input") if path == STANDARD_INPUT else cls(str(path), Path(path))

    @property
    def suffix(self) -> str:
        """In lower case. For `a.csv.gz` it is `.csv`."""
        return PurePath(self.name.lower().removesuffix(".gz")).suffix

    @property
    def is_folder(self) -> bool:
        return self.path is not None and self.path.is_dir()

    @property
    def is_typed(self) -> bool:
        """Whether it is a frame or a list of rows, and has no bytes."""
        return not isinstance(self.content, bytes | None)

    @property
    def is_standard_input(self) -> bool:
        return self.path is None and self.content is None

    def head(self) -> bytes:
        """The first bytes, unpacked if they are gzip. The file can still be opened afterwards."""
        if self.is_typed or self.is_folder:
            return b""
        with self.open(peek=True) as stream:
            return stream.peek()

    @contextmanager
    def open(self, *, peek: bool = False) -> Iterator[io.BufferedReader]:
        """The contents, unpacked if they are gzip. A workbook or a Parquet file is seekable."""
        is_pipe = not self.path.is_file() if self.path else self.is_standard_input
        (stream, opened), self._peeked = self._peeked or (None, ExitStack()), None
        with opened:
            try:
                stream = stream or self._unpacked(opened, only_head=peek and not is_pipe)
                if peek and is_pipe:
                    self._peeked = stream, opened.pop_all()
                yield stream
            except (gzip.BadGzipFile, EOFError, zlib.error):
                problem = "the gzip data is damaged or cut short. Copy the file again."
                raise EchowellError(f"{self.name}: {problem}") from None

    def _raw(self) -> IO[bytes]:
        if self.path is None:
            return sys.stdin.buffer if self.content is None else io.BytesIO(self.content)
        try:
            return self.path.open("rb")
        except FileNotFoundError:
            raise FileNotFoundError(f"{self.name}: no such file. Check the name and the folder.") from None
        except OSError as error:
            raise EchowellError(f"{self.name}: {error.strerror}. Give the path of a readable file.") from None

    def _unpacked(self, opened: ExitStack, only_head: bool) -> io.BufferedReader:
        stream = opened.enter_context(_buffered(self._raw()))
        if len(head := stream.peek()) < HEAD_SIZE:  # Asked again, a terminal would wait for more.
            stream = _buffered(io.BytesIO(head))
        elif head.startswith((GZIP_MAGIC, ZIP_MAGIC, PARQUET_MAGIC)) and not stream.seekable():
            stream = opened.enter_context(_copy_on_disk(stream))
        if not head.startswith(GZIP_MAGIC):
            return stream
        archive = gzip.GzipFile(fileobj=stream)
        # Unpacking is far quicker than parsing, so the limit is checked in a pass of its own.
        while not only_head and archive.tell() <= size_limits.FREE_EXPANSION and archive.read(HEAD_SIZE):
            require_allowed("unpacked", archive.tell(), self.name)
            if size_limits.expands_too_far(stream.tell(), archive.tell()):
                raise EchowellError(f"{self.name}: {size_limits.TOO_EXPANDED}")
        archive.rewind()
        stream = _buffered(archive)
        is_indexed = not only_head and stream.peek().startswith((ZIP_MAGIC, PARQUET_MAGIC))
        return opened.enter_context(_copy_on_disk(stream)) if is_indexed else stream


def find_files(paths: Sequence[str | os.PathLike[str]]) -> list[File]:
    """The files and folders, with each pattern such as `parts/*.csv` replaced by its matches in order."""
    found, names = [], [os.fspath(path) for path in paths]
    if not names or not all(names):
        raise EchowellError("a path is empty. Give the path of a readable file.")
    for name in names:
        is_plain = os.path.lexists(name) or glob.escape(name) == name
        if not (matches := [name] if is_plain else sorted(glob.glob(name, recursive=True))):  # noqa: PTH207
            raise FileNotFoundError(f"{name}: no file matches. Check the pattern and the folder.")
        for file in map(File.at, matches):
            file.partition = _partition(file.name, name)
            found.append(file)
    return found


def shards(file: File) -> list[File]:
    """The files of a folder that holds only tables, as Spark and Dask write them; or else the file itself."""
    names = _shard_names(file.path) if file.path and file.is_folder else []
    names.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))
    found = [File(name, Path(name), partition=file.partition | _partition(name, file.name)) for name in names]
    return found or [file]


def listing(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not LEFT_BY_SYSTEMS.fullmatch(path.name))


def _shard_names(folder: Path) -> list[str]:
    found: list[str] = []
    for path in listing(folder):
        inner = _shard_names(path) if path.is_dir() else []
        if not (SHARD_NAME.fullmatch(path.name) or ("=" in path.name and inner)):
            return []
        found += inner or [str(path)]
    return found


def _partition(path: str, given: str) -> dict[str, str]:
    """The cells from the folders of `path`, apart from the folders that the user wrote out in `given`."""
    folders = (name for name in Path(path).parts[:-1] if "=" in name and name not in Path(given).parts)
    pairs = (name.split("=", 1) for name in folders)
    return {unquote(column): unquote(value.replace(NULL_PARTITION, "")) for column, value in pairs}


def _buffered(stream: Any) -> io.BufferedReader:
    """A stream whose first `peek` gives HEAD_SIZE bytes, which those of pipes and of gzip do not."""
    return io.BufferedReader(stream, HEAD_SIZE)


def _copy_on_disk(stream: io.BufferedReader) -> io.BufferedReader:
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return _buffered(copy)

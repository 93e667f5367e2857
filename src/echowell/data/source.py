"""Find a user's files, unpack them, and decode their text in blocks that can name their lines in messages."""

import glob
import gzip
import io
import os
import re
import sys
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, Self
from urllib.parse import unquote

import chardet

from echowell.arrays import Integers
from echowell.data import size_limits
from echowell.data.schema import Settings
from echowell.errors import EchowellError, warn

GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
PARQUET_MAGIC = b"PAR1\x15"
PACKED = GZIP_MAGIC, ZIP_MAGIC, PARQUET_MAGIC
# How many bytes of a file can be looked at without using them up.
HEAD_SIZE = 2**20

SHARD_NAME = re.compile(r"(?i)part-\d{5}.*|.*\.(csv|tsv|jsonl?|ndjson|parquet|xlsx|part)(\.gz)?")
HIDDEN = re.compile(r"\..*|__MACOSX|Thumbs\.db|desktop\.ini|_SUCCESS|_(?:common_)?metadata")
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
FILES_NAMED, LINES_NAMED, NAMES_SHOWN = 5, 5, 12
CHARACTERS_QUOTED = 60
# Text is decoded this many characters at a time, and the first block settles a file's layout.
BLOCK_SIZE = 2**20
JSON_OPENING = re.compile(r'\s*(?:\[\s*)?\{\s*"')
SAVE_AS_TEXT = "If it is a binary file, such as an .xls workbook, or is damaged, save it as CSV in UTF-8."
# A stray £ or é tells chardet next to nothing. Below this confidence, the commonest code page is likelier.
LEAST_CONFIDENCE = 0.1

Lines = Sequence[int] | Integers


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
        return cls("standard input") if path == "-" else cls(str(path), Path(path))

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

    def head(self) -> bytes:
        """The first bytes, unpacked if they are gzip. The file can still be opened afterwards."""
        if self.is_typed or self.is_folder:
            return b""
        with self.open(peek=True) as stream:
            return stream.peek()

    @contextmanager
    def open(self, *, peek: bool = False) -> Iterator[io.BufferedReader]:
        """The contents, unpacked if they are gzip. A workbook or a Parquet file is seekable."""
        is_pipe = not self.path.is_file() if self.path else self.content is None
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

    def _raw(self) -> Any:
        if self.path is None:
            return sys.stdin.buffer if self.content is None else io.BytesIO(self.content)
        try:
            return self.path.open("rb")
        except FileNotFoundError:
            raise FileNotFoundError(f"{self.name}: no such file. Check the name and the folder.") from None
        except OSError as error:
            raise EchowellError(f"{self.name}: {error.strerror}. Give the path of a readable file.") from None

    def _unpacked(self, opened: ExitStack, only_head: bool) -> io.BufferedReader:
        # With a buffer of its own, the first `peek` of a pipe or of gzip gives the whole head.
        stream = opened.enter_context(io.BufferedReader(self._raw(), HEAD_SIZE))
        if len(head := stream.peek()) < HEAD_SIZE:  # Asked again, a terminal would wait for more.
            stream = _in_memory(head)
        elif head.startswith(PACKED) and not stream.seekable():
            stream = _in_memory(stream.read())
        if not head.startswith(GZIP_MAGIC):
            return stream
        archive: Any = gzip.GzipFile(fileobj=stream)
        # Unpacking is far quicker than parsing, so the limit is checked in a pass of its own.
        while not only_head and archive.tell() <= size_limits.FREE_EXPANSION and archive.read(HEAD_SIZE):
            size_limits.check_expansion(self.name, stream.tell(), archive.tell())
        archive.rewind()
        stream = io.BufferedReader(archive, HEAD_SIZE)
        is_indexed = not only_head and stream.peek().startswith((ZIP_MAGIC, PARQUET_MAGIC))
        return _in_memory(stream.read()) if is_indexed else stream


def find_files(paths: Sequence[str | os.PathLike[str]]) -> list[File]:
    """The files and folders, with each pattern such as `parts/*.csv` replaced by its matches in order."""
    found, names = [], [os.fspath(path) for path in paths]
    if not names or not all(names):
        raise EchowellError("a path is empty. Give the path of a readable file.")
    for name in names:
        matches = [] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))  # noqa: PTH207
        found += [replace(File.at(match), partition=_partition(match, name)) for match in matches or [name]]
    return found


def shards(file: File) -> list[File]:
    """The files of a folder that holds only tables, as Spark and Dask write them; or else the file itself."""
    names = _shard_names(file.path) if file.path and file.is_folder else []
    names.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))
    found = [File(name, Path(name), partition=file.partition | _partition(name, file.name)) for name in names]
    return found or [file]


def listing(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not HIDDEN.fullmatch(path.name))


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


def _in_memory(content: bytes) -> io.BufferedReader:
    return io.BufferedReader(io.BytesIO(content), HEAD_SIZE)


class Notes(dict[tuple[str, str, str], tuple[int, list[int]]]):
    """Warnings to come, one for each file, unit and rule, with the number of places and the first few."""

    def counts(self) -> Counter[str]:
        """In how many places each rule was applied."""
        return sum((Counter({rule: count}) for (_, _, rule), (count, _) in self.items()), Counter())

    def issue(self) -> None:
        """Warn of the first few files. A thousand files with one fault would give a thousand warnings."""
        shown = list(dict.fromkeys(name for name, _, _ in self))[:FILES_NAMED]
        for (name, unit, rule), (count, lines) in self.items():
            first = ", ".join(map(str, lines)) + (", ..." if count > LINES_NAMED else "")
            place = f"{unit} {first}" if count == 1 else f"{count:,} {unit}s: {first}"
            if name in shown:
                warn(f"{name}: {rule} ({place}).")
        if more := sum(name not in shown for name, _, _ in self):
            warn(f"{more:,} more warnings about other files are not shown")


@dataclass(frozen=True)
class Source:
    """Decoded text with LF line ends: a whole file, or one block of it."""

    name: str
    suffix: str
    options: Settings
    notes: Notes | None = None
    """Where warnings wait until the file has been read. Without it they are given at once."""
    is_frame: bool = False
    """Whether it came from Python, whose labels are given back with their own types."""
    text: str = ""
    first_line: int = 1
    is_last: bool = True
    unit: str = "line"
    """What the file's places are counted in."""

    @classmethod
    def of(cls, file: File, options: Settings, notes: Notes | None = None) -> Self:
        return cls(file.name, file.suffix, options, notes, file.is_typed)

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(), which also breaks at characters that occur inside texts, such as U+0085.
        return self.text.removesuffix("\n").split("\n")

    @property
    def is_json(self) -> bool:
        return bool(JSON_OPENING.match(self.text))

    def error(self, problem: str, line: int | None = None) -> EchowellError:
        place = self.name if line is None else f"{self.name}, {self.unit} {line}"
        return EchowellError(f"{place}: {problem}")

    def refuse(self, problem: str, lines: Lines, fix: str) -> EchowellError:
        return self.error(f"{problem} ({self.unit}{'s' * (len(lines) > 1)} {some(map(str, lines))}). {fix}.")

    def no_rows(self) -> EchowellError:
        return self.error("there are no rows of data. Check that the data was saved in full.")

    def warn(self, rule: str, lines: Lines) -> None:
        """Say which lines a rule was applied to, if there are any."""
        notes, key = Notes() if self.notes is None else self.notes, (self.name, self.unit, rule)
        if len(lines):
            count, first = notes.get(key, (0, []))
            notes[key] = count + len(lines), [*first, *lines[:LINES_NAMED]][:LINES_NAMED]
        if self.notes is None:
            notes.issue()


def quote(value: str) -> str:
    """A value as messages show it."""
    return repr(value if len(value) <= CHARACTERS_QUOTED else value[:CHARACTERS_QUOTED] + "...")


def some(names: Iterable[str]) -> str:
    """The first few names, for a message."""
    listed = list(names)
    more = f" and {len(listed) - NAMES_SHOWN:,} more" if len(listed) > NAMES_SHOWN else ""
    return ", ".join(listed[:NAMES_SHOWN]) + more


def read_source(file: File, options: Settings, notes: Notes | None = None) -> Source:
    """All the text of a file, which may be empty."""
    source, blocks, size = Source.of(file, options, notes), [], 0
    size_limits.check_whole(file.name, file.path.stat().st_size if file.path and file.path.is_file() else 0)
    with file.open() as stream:
        for block in decode_blocks(source, stream):
            blocks.append(block.text)
            size_limits.check_whole(file.name, size := size + len(block.text))
    return replace(source, text="".join(blocks))


def peek_source(file: File, options: Settings) -> Source:
    """A file's first block, with no text for a workbook or Parquet. The next reader still gets it all."""
    source, head = Source.of(file, options, Notes()), file.head()
    if head.startswith((ZIP_MAGIC, PARQUET_MAGIC)):
        return source
    # The head may end in the middle of a character.
    return next(decode_blocks(source, _in_memory(head), "replace"), source)


def encoding_of(head: bytes) -> str:
    """The encoding of a file that begins with these bytes. Plain ASCII may go on as UTF-8."""
    found = chardet.detect(head, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=HEAD_SIZE)
    if found["confidence"] < LEAST_CONFIDENCE:  # Text that is partly UTF-8 is refused, and not garbled.
        return "cp1252" if head.decode(errors="ignore").isascii() else "utf-8"
    return "utf-8" if found["encoding"] in ("ascii", None) else str(found["encoding"])


def decode_blocks(source: Source, stream: io.BufferedReader, errors: str = "strict") -> Iterator[Source]:
    """Copies of `source`, each with the next block of text. Only a line beyond the limit is cut in two."""
    encoding = source.options.encoding or encoding_of(stream.peek())
    try:
        with io.TextIOWrapper(stream, encoding, errors) as reader:
            text, line = reader.read(BLOCK_SIZE), 1
            while text:
                text += reader.readline(size_limits.LONGEST_CELL)
                if (nul := text.find("\0")) >= 0:
                    line += text.count("\n", 0, nul)
                    raise source.error(f"there is a NUL character. {SAVE_AS_TEXT}", line)
                following = reader.read(BLOCK_SIZE)
                yield replace(source, text=composed(text), first_line=line, is_last=not following)
                text, line = following, line + text.count("\n")
    except UnicodeError:
        fix = f"Pass its --encoding, such as cp1252 or utf-16. {SAVE_AS_TEXT}"
        raise source.error(f"this is not valid {encoding.upper()}. {fix}") from None


def composed(text: str) -> str:
    """With each accent joined to its letter, and without the byte order marks of files that were joined."""
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))

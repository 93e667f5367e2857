"""A user's file, or standard input, as decoded text that can name its lines in messages."""

import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import chardet

from echowell.data import size_limits
from echowell.data.opening import HEAD_SIZE, PARQUET_MAGIC, ZIP_MAGIC, File
from echowell.data.settings import Settings
from echowell.errors import EchowellError, warn

LINES_NAMED, NAMES_SHOWN = 5, 12
CHARACTERS_QUOTED = 60
# Text is decoded this many characters at a time, and the first block settles a file's layout.
BLOCK_SIZE = 2**20
OTHER_FORMATS = {
    ZIP_MAGIC: "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook of the old kind, or one with a password",
    PARQUET_MAGIC: "a Parquet file",
    b"%PDF-": "a PDF document",
    b"\x93NUMPY": "a NumPy array",
}
JSON_OPENING = re.compile(r'\s*(?:\[\s*)?\{\s*"')
SAVE_AS_TEXT = "Save it as CSV or plain text in UTF-8."
# A stray £ or é tells chardet next to nothing. Below this confidence, the commonest code page is likelier.
LEAST_CONFIDENCE = 0.1
DEFAULTS = Settings()


class NoRowsError(EchowellError):
    """A file holds no rows of data."""


class Notes(dict[tuple[str, str, str], tuple[int, list[int]]]):
    """Warnings to come, one for each file, unit and rule, with the number of places and the first few."""

    def issue(self) -> None:
        for (name, unit, rule), (count, lines) in self.items():
            first = ", ".join(map(str, lines)) + (", ..." if count > LINES_NAMED else "")
            place = f"{unit} {first}" if count == 1 else f"{count:,} {unit}s: {first}"
            warn(f"{name}: {rule} ({place}).")


@dataclass(frozen=True)
class Source:
    """Decoded text with LF line ends: a whole file, or one block of it."""

    name: str
    suffix: str
    text: str = ""
    first_line: int = 1
    is_last: bool = True
    unit: str = "line"
    """What the file's places are counted in."""
    notes: Notes | None = None
    """Where warnings wait until the file has been read. Without it they are given at once."""
    options: Settings = DEFAULTS
    is_frame: bool = False
    """Whether it came from Python, whose labels are given back with their own types."""

    @classmethod
    def of(cls, file: File, options: Settings, notes: Notes | None = None) -> Self:
        return cls(file.name, file.suffix, notes=notes, options=options, is_frame=file.is_typed)

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(), which also breaks at characters that occur inside texts, such as U+0085.
        return self.text.removesuffix("\n").split("\n")

    @property
    def is_json(self) -> bool:
        return bool(JSON_OPENING.match(self.text))

    def numbered(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.lines, self.first_line)

    def error(self, problem: str, line: int | None = None) -> EchowellError:
        place = self.name if line is None else f"{self.name}, {self.unit} {line}"
        return EchowellError(f"{place}: {problem}")

    def refuse(self, problem: str, lines: Sequence[int], fix: str) -> EchowellError:
        return self.error(f"{problem} ({self.unit}{'s' * (len(lines) > 1)} {some(map(str, lines))}). {fix}.")

    def no_rows(self, problem: str = "there is nothing to read") -> NoRowsError:
        return NoRowsError(f"{self.name}: {problem}. Check that the data was saved in full.")

    def warn(self, rule: str, lines: Sequence[int]) -> None:
        """Say which lines a rule was applied to, if there are any."""
        notes, key = Notes() if self.notes is None else self.notes, (self.name, self.unit, rule)
        if lines:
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


def read_source(file: File, options: Settings = DEFAULTS) -> Source:
    """All the text of a file, which may be empty."""
    source, blocks, size = Source.of(file, options), [], 0
    if file.path and file.path.is_file() and file.path.stat().st_size > size_limits.LARGEST_WHOLE:
        raise source.error(size_limits.TOO_LARGE)
    with file.open() as stream:
        for block in decode_blocks(source, stream):
            blocks.append(block.text)
            if (size := size + len(block.text)) > size_limits.LARGEST_WHOLE:
                raise source.error(size_limits.TOO_LARGE)
    return replace(source, text="".join(blocks))


def peek_source(file: File, options: Settings = DEFAULTS) -> Source:
    """A file's first block, with no text for a workbook or Parquet. The next reader still gets it all."""
    source, head = Source.of(file, options, Notes()), file.head()
    if head.startswith((ZIP_MAGIC, PARQUET_MAGIC)):
        return source
    # The head may end in the middle of a character.
    return next(decode_blocks(source, io.BufferedReader(io.BytesIO(head), HEAD_SIZE), "replace"), source)


def encoding_of(head: bytes) -> str:
    """The encoding of a file that begins with these bytes. Plain ASCII may go on as UTF-8."""
    found = chardet.detect(head, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=HEAD_SIZE)
    if found["confidence"] < LEAST_CONFIDENCE:  # Text that is partly UTF-8 is refused, and not garbled.
        return "cp1252" if head.decode(errors="ignore").isascii() else "utf-8"
    return "utf-8" if found["encoding"] in ("ascii", None) else str(found["encoding"])


def decode_blocks(source: Source, stream: io.BufferedReader, errors: str = "strict") -> Iterator[Source]:
    """Copies of `source`, each with the next block of text. Only a line beyond the limit is cut in two."""
    head = stream.peek()
    for magic, kind in OTHER_FORMATS.items():
        if head.startswith(magic):
            raise source.error(f"this is {kind}. {SAVE_AS_TEXT}")
    encoding = source.options.encoding or encoding_of(head)
    try:
        with io.TextIOWrapper(stream, encoding, errors) as reader:
            text, line = reader.read(BLOCK_SIZE), 1
            while text:
                text += reader.readline(size_limits.LONGEST_CELL)
                if (nul := text.find("\0")) >= 0:
                    problem = "there is a NUL character, so this is a binary file or is damaged"
                    raise source.error(f"{problem}. {SAVE_AS_TEXT}", line + text.count("\n", 0, nul))
                following = reader.read(BLOCK_SIZE)
                yield replace(source, text=composed(text), first_line=line, is_last=not following)
                text, line = following, line + text.count("\n")
    except UnicodeError:
        fix = "Pass its --encoding, such as cp1252 or utf-16."
        raise source.error(f"this is not valid {encoding.upper()}, or is a binary file. {fix}") from None


def composed(text: str) -> str:
    """With each accent joined to its letter, and without the byte order marks of files that were joined."""
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))

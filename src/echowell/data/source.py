"""A user's file, or standard input, as decoded text that can name its lines in messages."""

import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from echowell.data import size_limits
from echowell.data.opening import PARQUET_MAGIC, ZIP_MAGIC, name_of, open_bytes, suffix_of
from echowell.errors import EchowellError, warn

LINES_NAMED = 5
CHARACTERS_QUOTED = 60
SAMPLE_SIZE = 4096
# Text is decoded this many characters at a time, and the first block settles a file's layout.
BLOCK_SIZE = 2**20
# Random bytes are about 10% control characters, and text has next to none.
MOST_CONTROL_SHARE = 0.05

OTHER_FORMATS = {
    ZIP_MAGIC: "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook of the old kind, or one with a password",
    PARQUET_MAGIC: "a Parquet file",
    b"%PDF-": "a PDF document",
    b"\x93NUMPY": "a NumPy array",
}
JSON_OPENING = re.compile(r'\s*(?:\[\s*)?\{\s*"')
SAVE_AS_TEXT = "Save it as CSV or plain text in UTF-8."
# From the stand-ins of "surrogateescape" to Windows-1252, whose five holes Latin-1 fills.
WESTERN = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)}
# Western languages scatter their accents, whereas other scripts make whole words of high bytes.
OTHER_SCRIPT = re.compile("[\udc80-\udcff]{4}")
CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about how to read a file. None leaves the choice to the reader."""

    encoding: str | None = None
    """A codec's name in Python, such as "cp1251". Workbooks and Parquet files name their own."""
    sheet: str | None = None
    """A workbook's sheet, by name or by number from 1."""
    header_rows: tuple[int, ...] = ()
    """For texts: the lines that hold the columns' names. `(0,)` says that there are none."""
    skip_unlabelled: bool = False
    """For texts: whether an empty list marks a row not yet labelled, and not one that no label fits."""


DEFAULTS = ReadOptions()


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
    options: ReadOptions = DEFAULTS

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(), which also breaks at characters that occur inside texts, such as U+0085.
        return self.text.removesuffix("\n").split("\n")

    def numbered(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.lines, self.first_line)

    def error(self, problem: str, line: int | None = None) -> EchowellError:
        place = self.name if line is None else f"{self.name}, {self.unit} {line}"
        return EchowellError(f"{place}: {problem}")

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


def read_source(path: str | Path, options: ReadOptions = DEFAULTS) -> Source:
    """Read a whole file of plain or delimited text, or standard input for "-"."""
    source = Source(name_of(path), suffix_of(path), read_text(path, options), options=options)
    if not source.text:
        raise source.no_rows()
    if JSON_OPENING.match(source.text):
        raise source.error(f"this is JSON. {SAVE_AS_TEXT}")
    return source


def read_text(path: str | Path, options: ReadOptions = DEFAULTS) -> str:
    """All the text of a file, which may be empty."""
    notes, blocks, size = Notes(), [], 0
    source = Source(name_of(path), suffix_of(path), notes=notes, options=options)
    with open_bytes(path) as stream:
        for block in decode_blocks(source, stream):
            blocks.append(block.text)
            if (size := size + len(block.text)) > size_limits.LARGEST_WHOLE:
                raise source.error(size_limits.TOO_LARGE)
    notes.issue()
    return "".join(blocks)


def peek_source(path: str | Path, options: ReadOptions = DEFAULTS) -> Source:
    """A file's first block, with no text for a workbook or Parquet. The next reader still gets it all."""
    source = Source(name_of(path), suffix_of(path), notes=Notes(), options=options)
    with open_bytes(path, peek=True) as stream:
        head = stream.peek()
    if head.startswith((ZIP_MAGIC, PARQUET_MAGIC)):
        return source
    # The head may end in the middle of a character.
    return next(decode_blocks(source, io.BufferedReader(io.BytesIO(head)), errors="replace"), source)


def decode_blocks(source: Source, stream: io.BufferedReader, errors: str = "strict") -> Iterator[Source]:
    """Copies of `source`, each with the next block of text. Only a line beyond the limit is cut in two."""
    sample = stream.peek()
    for magic, kind in OTHER_FORMATS.items():
        if sample.startswith(magic):
            raise source.error(f"this is {kind}. {SAVE_AS_TEXT}")
    encoding = source.options.encoding or json.detect_encoding(sample)  # UTF-8, -16 or -32, by four bytes.
    if not source.options.encoding and encoding.startswith("utf-8"):
        errors = "surrogateescape"
    try:
        with io.TextIOWrapper(stream, encoding, errors) as reader:
            text, line = reader.read(BLOCK_SIZE), 1
            if len(CONTROL.findall(text[:SAMPLE_SIZE])) > MOST_CONTROL_SHARE * len(text[:SAMPLE_SIZE]):
                raise UnicodeError
            while text:
                text += reader.readline(size_limits.LONGEST_CELL)
                following = reader.read(BLOCK_SIZE)
                block = replace(source, text=text, first_line=line, is_last=not following)
                yield replace(block, text=_repair(block))
                text, line = following, line + text.count("\n")
    except LookupError:
        raise source.error(f"--encoding {encoding!r} is not known. Pass one such as cp1251.") from None
    except UnicodeError:
        fix = "Pass its --encoding, such as cp1251 or utf-16."
        raise source.error(f"this is not valid {encoding.upper()}, or is a binary file. {fix}") from None


def _repair(source: Source) -> str:
    """Read stray bytes as Windows-1252, drop NULs and compose accents."""
    text = source.text
    try:
        text.encode()
    except UnicodeEncodeError:
        garbled = [number for number, line in source.numbered() if OTHER_SCRIPT.search(line)]
        source.warn("text was read as Windows-1252 and may be garbled; pass its --encoding", garbled)
        text = text.translate(WESTERN)
    if "\0" in text:
        padded = [number for number, line in source.numbered() if "\0" in line]
        source.warn("NUL characters were removed", padded)
        text = text.replace("\0", "")
    # Files that were joined end to end each bring their own byte order mark.
    return unicodedata.normalize("NFC", text.lstrip("\ufeff").replace("\n\ufeff", "\n"))

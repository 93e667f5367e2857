"""A user's file, or standard input, as decoded text that can name its lines in messages."""

import codecs
import gzip
import re
import sys
import unicodedata
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from echowell.errors import EchowellError, EchowellWarning

STANDARD_INPUT = "-"
LINES_NAMED = 5
CHARACTERS_QUOTED = 60
SAMPLE_SIZE = 4096
# Random bytes are about 10% control characters, and text has next to none.
MOST_CONTROL_SHARE = 0.05

GZIP_MAGIC = b"\x1f\x8b"
OTHER_FORMATS = {
    b"PK\x03\x04": "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"%PDF-": "a PDF document",
    b"\x93NUMPY": "a NumPy array",
    b'{"': "JSON",
    b'[{"': "JSON",
}
# UTF-32 comes first because its little-endian mark begins with that of UTF-16.
WIDE_ENCODINGS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
# From the stand-ins of "surrogateescape" to Windows-1252, whose five holes Latin-1 fills.
WESTERN = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)}
# Western languages scatter their accents, whereas other scripts make whole words of high bytes.
OTHER_SCRIPT = re.compile("[\udc80-\udcff]{4}")
CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")

# A pipe can be read only once, so what `peek_source` takes from one waits here for `read_source`.
_peeked: dict[str, bytes] = {}


@dataclass(frozen=True)
class Source:
    """Decoded text with LF line ends. `suffix` is in lower case and looks through `.gz`."""

    name: str
    suffix: str
    text: str

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(), which also breaks at characters that occur inside texts, such as U+0085.
        return self.text.removesuffix("\n").split("\n")

    def error(self, problem: str, line: int | None = None) -> EchowellError:
        place = self.name if line is None else f"{self.name}, line {line}"
        return EchowellError(f"{place}: {problem}")

    def warn(self, rule: str, lines: Sequence[int]) -> None:
        """Say which lines a rule was applied to, if there are any."""
        if not lines:
            return
        first = ", ".join(map(str, lines[:LINES_NAMED])) + (", ..." if len(lines) > LINES_NAMED else "")
        place = f"line {first}" if len(lines) == 1 else f"{len(lines)} lines: {first}"
        warnings.warn(f"{self.name}: {rule} ({place}).", EchowellWarning, stacklevel=2)


def quote(value: str) -> str:
    """A value as messages show it."""
    return repr(value if len(value) <= CHARACTERS_QUOTED else value[:CHARACTERS_QUOTED] + "...")


def read_source(path: str | Path) -> Source:
    """Read a whole file, or standard input for "-"."""
    return _decode(path, _read_bytes(path))


def peek_source(path: str | Path) -> Source:
    """Read a file to learn its format, leaving its contents and its warnings for `read_source`."""
    data = _read_bytes(path)
    if str(path) == STANDARD_INPUT or not Path(path).is_file():
        _peeked[str(path)] = data
    with warnings.catch_warnings(action="ignore", category=EchowellWarning):
        return _decode(path, data)


def _read_bytes(path: str | Path) -> bytes:
    if str(path) in _peeked:
        return _peeked.pop(str(path))
    if str(path) == STANDARD_INPUT:
        return sys.stdin.buffer.read()
    try:
        return Path(path).read_bytes()
    except FileNotFoundError:
        raise FileNotFoundError(f"{path}: no such file. Check the name and the folder.") from None
    except OSError as error:
        raise EchowellError(f"{path}: {error.strerror}. Give the path of a readable file.") from None


def _decode(path: str | Path, data: bytes) -> Source:
    name = "standard input" if str(path) == STANDARD_INPUT else str(path)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    text = _characters(name, _decompress(name, data))
    source = Source(name, suffix, text.replace("\r\n", "\n").replace("\r", "\n"))
    if not source.text:
        raise source.error("there is nothing to read. Check that the data was saved in full.")
    return Source(name, suffix, _repair(source))


def _decompress(name: str, data: bytes) -> bytes:
    try:
        return gzip.decompress(data) if data.startswith(GZIP_MAGIC) else data
    except (OSError, EOFError, zlib.error):
        raise EchowellError(f"{name}: the gzip data is damaged or cut short. Copy the file again.") from None


def _characters(name: str, data: bytes) -> str:
    fix = "Save it as CSV or plain text in UTF-8."
    for magic, kind in OTHER_FORMATS.items():
        if data.startswith(magic):
            raise EchowellError(f"{name}: this is {kind}. {fix}")
    encoding = _encoding(data[:SAMPLE_SIZE])
    try:
        text = data.decode(encoding, "surrogateescape" if encoding == "utf-8" else "strict")
    except UnicodeDecodeError as error:
        raise EchowellError(f"{name}: byte {error.start} is not valid {encoding.upper()}. {fix}") from None
    sample = text[:SAMPLE_SIZE]
    if len(CONTROL.findall(sample)) > MOST_CONTROL_SHARE * len(sample):
        raise EchowellError(f"{name}: this is a binary file. {fix}")
    return text.lstrip("\ufeff")


def _encoding(sample: bytes) -> str:
    for encoding, marks in WIDE_ENCODINGS.items():
        if sample.startswith(marks):
            return encoding
    # Without a mark, UTF-16 shows as a zero in most pairs of bytes, on one side only.
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if abs(odd - even) > len(sample) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _repair(source: Source) -> str:
    """Read stray bytes as Windows-1252, drop NULs and compose accents."""
    text = source.text
    try:
        text.encode()
    except UnicodeEncodeError:
        garbled = [number for number, line in enumerate(source.lines, 1) if OTHER_SCRIPT.search(line)]
        source.warn("text was read as Windows-1252 and may be garbled; save the file as UTF-8", garbled)
        text = text.translate(WESTERN)
    if "\0" in text:
        padded = [number for number, line in enumerate(source.lines, 1) if "\0" in line]
        source.warn("NUL characters were removed", padded)
        text = text.replace("\0", "")
    return unicodedata.normalize("NFC", text)

"""Reading word vectors as GloVe, fastText and word2vec write them: text or binary, gzipped or not."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from echowell.arrays import Floats
from echowell.errors import EchowellError

# How files begin that are mistaken for word vectors.
OTHER_FILES = {
    (793712314).to_bytes(4, "little"): "it is a fastText model; give the .vec file that comes with it",
    b"PK\x03\x04": "it is a zip archive; unpack it, and give one of its files",
    codecs.BOM_UTF16_LE: "it is in UTF-16; save it as UTF-8",
    codecs.BOM_UTF16_BE: "it is in UTF-16; save it as UTF-8",
}
LONGEST_LINE, LONGEST_WORD = 2**20, 4096
Entries = Iterator[tuple[bytes, Floats]]


def read_vectors(path: Path) -> Entries:
    """Each word and its vector, in the file's order."""
    with path.open("rb") as raw:
        is_gzipped = raw.peek(2)[:2] == b"\x1f\x8b"
        try:
            yield from _entries(gzip.GzipFile(fileobj=raw) if is_gzipped else raw)  # type: ignore[arg-type]
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise EchowellError(f"{path}: the gzip data is damaged or cut short. Copy it again") from None
        except ValueError as error:
            raise EchowellError(f"cannot read word vectors from {path}: {error}") from None


def _entries(file: IO[bytes]) -> Entries:
    first = file.readline(LONGEST_LINE).removeprefix(codecs.BOM_UTF8)
    for beginning, advice in OTHER_FILES.items():
        if first.startswith(beginning):
            raise ValueError(advice)
    if not first:
        raise ValueError("it is empty. Copy it again")
    lines, fields = iter(lambda: file.readline(LONGEST_LINE), b""), first.split()
    if len(fields) < 2:
        raise ValueError("its first line is neither a word and its numbers nor a count and a width")
    if not (len(fields) == 2 and all(map(bytes.isdigit, fields))):
        yield from _text_entries(chain([first], lines), len(fields) - 1, first_line=1)
        return
    promised, width = map(int, fields)
    if not 0 < width < LONGEST_LINE or not promised:
        raise ValueError(f"its first line promises {promised} vectors of {width} numbers")
    start = file.tell()
    is_text = _is_text(file.read(LONGEST_WORD + 4 * width), width)
    file.seek(start)
    count = 0
    for entry in _text_entries(lines, width, first_line=2) if is_text else _binary_entries(file, width):
        count += 1
        yield entry
    if count != promised:
        raise ValueError(f"its first line promises {promised:,} words, and it has {count:,}. Copy it again")


def _is_text(beginning: bytes, width: int) -> bool:
    """Whether the first vector is written as text, rather than as binary floats."""
    vector = re.split(rb"[ \t]", beginning, maxsplit=1)[-1][: 4 * width]
    return bool(re.match(rb"[-+.0-9eEnaif \t\r]+(\n[^\0-\x08\x0e-\x1f]*)?\Z", vector))


def _text_entries(lines: Iterator[bytes], width: int, first_line: int) -> Entries:
    for number, line in enumerate(lines, first_line):
        if not (fields := line.split()):
            continue
        # A few of GloVe's words hold spaces, so the word is whatever comes before the numbers.
        if len(fields) <= width or (len(fields) > width + 1 and _is_number(fields[-width - 1])):
            raise ValueError(
                f"it is ragged: line {number} has {len(fields) - 1} numbers where {width} are expected. "
                "Mend or delete that line"
            )
        try:
            with np.errstate(over="ignore"):
                vector = np.array(fields[-width:], np.float32)
        except ValueError:
            vector = np.full(width, np.nan, np.float32)
        yield b" ".join(fields[:-width]), _finite(vector, f"line {number}")


def _binary_entries(file: IO[bytes], width: int) -> Entries:
    buffer, place, size = b"", 0, 4 * width
    while True:
        if len(buffer) - place < LONGEST_WORD + size:
            buffer, place = buffer[place:] + file.read(LONGEST_LINE + size), 0
        space = buffer.find(b" ", place, place + LONGEST_WORD)
        if space < 0 and not buffer[place:].strip():
            return
        if space < 0 or len(buffer) <= space + size:
            raise ValueError("it is cut short, or is not in word2vec's binary format. Copy it again")
        word, place = buffer[place:space].strip(), space + 1 + size
        vector = np.frombuffer(buffer, "<f4", width, space + 1)
        yield word, _finite(vector, f"the vector of {word.decode(errors='replace')!r}")


def _finite(vector: Floats, place: str) -> Floats:
    if not np.isfinite(vector).all():
        raise ValueError(f"{place} holds something other than finite numbers. Mend or delete it")
    return vector


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True

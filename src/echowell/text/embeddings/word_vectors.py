"""Word vectors from a file, which is converted once and memory-mapped from then on."""

import codecs
import gzip
import hashlib
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, ClassVar, Self

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine import Batch
from echowell.errors import EchowellError, failing_as
from echowell.runtime import progress
from echowell.runtime.files import cache_folder, filling, is_filled
from echowell.runtime.unpacking import is_unpacked
from echowell.text.embeddings import words
from echowell.text.embeddings.hub import NoSuchFileError, Pretrained, check_unchanged, digest, once_for_files
from echowell.text.embeddings.static_table import evenly_spaced

KEY_BYTES = 8
CONVERTED = ("digest", "keys.npy", "order.npy", "vectors")
# How files begin that are mistaken for word vectors.
OTHER_FILES = {
    (793712314).to_bytes(4, "little"): "it is a fastText model; give the .vec file that comes with it",
    b"PK\x03\x04": "it is a zip archive; unpack it, and give one of its files",
    codecs.BOM_UTF16_LE: "it is in UTF-16; save it as UTF-8",
    codecs.BOM_UTF16_BE: "it is in UTF-16; save it as UTF-8",
}
LONGEST_LINE, LONGEST_WORD = 2**20, 4096
NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
Entries = Iterator[tuple[bytes, Floats]]


@dataclass(frozen=True)
class WordVectors(Pretrained["_Table"]):
    """A word is looked up as written, then in lower case. An unknown word, or an empty text, is zeros."""

    contextual: ClassVar[bool] = False
    name: str
    """The file's absolute path."""
    digest: str
    width: int

    @classmethod
    def open(cls, name: str) -> Self:
        path = Path(name).absolute()
        table = once_for_files([path], _Table, path)
        return cls(str(path), table.digest, table.vectors.shape[1])

    @property
    def origin(self) -> tuple[str, None]:
        return self.name, None

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        table = self.loaded()
        tokens = (words.split(text, keep_case=True)[:max_tokens] or [""] for text in texts)
        vocabulary, lengths, ids = words.numbered(tokens)
        rows = table.rows(vocabulary)
        return Batch.of_lengths(np.where(rows[:, None] >= 0, table.vectors[rows], 0), lengths, ids)

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        found = words.starts(text, keep_case=True)[:max_tokens]
        return found if len(found) else np.array([-1])

    def typical_vectors(self) -> Floats:
        return evenly_spaced(self.loaded().vectors)

    def unknown_share(self, texts: Sequence[str]) -> float:
        tokens = [token for text in texts for token in words.split(text, keep_case=True) if token.isalpha()]
        return float((self.loaded().rows(tokens) < 0).mean()) if tokens else 0.0

    def bundled(self) -> tuple[Self, dict[str, bytes]]:
        """The vectors go as they were converted."""
        folder = self.loaded().folder
        return self, {name: (folder / name).read_bytes() for name in CONVERTED}

    def _open(self) -> "_Table":
        path = Path(self.source[0])
        if path.is_dir() and not self.is_bundled:
            path /= Path(self.name).name
        if not (path.is_file() or self.is_bundled):
            raise NoSuchFileError(f"the embedding {path} has gone since training")
        table = once_for_files([path], _Table, path)
        check_unchanged(str(path), self.digest, table.digest)
        return table


class _Table:
    """The memory-mapped vectors. Words are found by their sorted hashes, so no vocabulary is loaded."""

    def __init__(self, path: Path) -> None:
        if is_unpacked(str(path)):
            with failing_as("the bundled vectors are not usable"):
                self._map(path)
            return
        folder = _converted(path)
        try:
            self._map(folder)
        except (FileNotFoundError, EOFError, ValueError):
            # Part of the cache was cleared, or lost in a crash.
            shutil.rmtree(folder, ignore_errors=True)
            self._map(_converted(path))

    def _map(self, folder: Path) -> None:
        self.folder = folder
        self.digest, width = (folder / "digest").read_text().split()
        self.keys, self.order = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("keys", "order"))
        self.vectors = np.memmap(folder / "vectors", np.float32, "r").reshape(len(self.keys), int(width))

    def rows(self, tokens: list[str]) -> Integers:
        """Each token's row, as written or else in lower case, or -1 if it is unknown."""
        exact, lower = (
            self._find([token.encode(errors="replace") for token in spellings])
            for spellings in (tokens, map(str.lower, tokens))
        )
        return np.where(exact >= 0, exact, lower)

    def _find(self, tokens: list[bytes]) -> Integers:
        keys = np.frombuffer(b"".join(map(_key, tokens)), "<u8")
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.order[places], -1)


def _key(word: bytes) -> bytes:
    return hashlib.blake2b(word, digest_size=KEY_BYTES).digest()


def _converted(path: Path) -> Path:
    """The cache's folder of this file's arrays, made if need be. Older versions' folders are deleted."""
    status, stem = path.stat(), _key(bytes(path)).hex()
    folder = cache_folder("vectors") / f"{stem}-{status.st_size}-{status.st_mtime_ns}"
    if is_filled(folder):
        return folder
    hashes = bytearray()
    with filling(folder) as made, progress.stage("Converting word vectors"):
        with (made / "vectors").open("wb") as file:
            for word, vector in read_vectors(path):
                hashes += _key(word)
                file.write(vector.tobytes())
        keys = np.frombuffer(hashes, "<u8")
        order = np.argsort(keys, kind="stable")  # Of a word that comes twice, the first is found.
        np.save(made / "keys.npy", keys[order])
        np.save(made / "order.npy", order)
        (made / "digest").write_text(f"{digest(path)} {len(vector)}")
    for outdated in set(folder.parent.glob(f"{stem}-*")) - {folder}:
        shutil.rmtree(outdated, ignore_errors=True)
    return folder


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
        if len(fields) <= width or (len(fields) > width + 1 and NUMBER.fullmatch(fields[-width - 1])):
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

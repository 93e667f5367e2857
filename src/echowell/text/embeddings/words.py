"""Splitting a text into words, and their vectors: hashed, or from a file. Saved models depend on both."""

import codecs
import gzip
import hashlib
import re
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import IO, Any, ClassVar, Self

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine import Batch
from echowell.errors import EchowellError, failing_as
from echowell.runtime import files, progress, unpacking
from echowell.text.embeddings.hub import NoSuchFileError, Pretrained, digest, once_for_files

# Chinese and Japanese put no spaces between words, so each of their characters is a token.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Phones and word processors curl the quotes and lengthen the dashes that keyboards type plain.
PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
# For the hash embedding, every text begins with this token, so that even an empty text has a step.
START = ""
KEY_BYTES = 8
INDEX = ("keys.npy", "order.npy")
LONGEST_LINE, LONGEST_WORD = 2**20, 4096
NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
Entries = Iterator[tuple[bytes, Floats]]


@cache
def pattern() -> re.Pattern[str]:
    """A word, which is the group "word", or any other character that is not a space."""
    # \w leaves out combining marks, without which words in Indic scripts fall apart.
    marks = "".join(mark for mark in map(chr, range(0x10000)) if unicodedata.category(mark).startswith("M"))
    return re.compile(rf"(?P<word>(?:[^\W{UNSPACED}]+|[{marks}])+)|\S")


def plain(text: str, *, keep_case: bool = False) -> str:
    """The text in Unicode's form NFKC, with plain quotes and dashes, and by default in lower case."""
    if text.isascii():
        return text if keep_case else text.lower()
    text = unicodedata.normalize("NFKC", text)
    return (text if keep_case else text.casefold()).translate(PLAIN_PUNCTUATION)


def split(text: str, *, keep_case: bool = False) -> list[str]:
    return [match[0] for match in pattern().finditer(plain(text, keep_case=keep_case))]


def starts(text: str, *, keep_case: bool = False) -> Integers:
    """Where each token of `split` begins in the original text, whose length `plain` may have changed."""
    normalise = partial(plain, keep_case=keep_case)
    found = [match.start() for match in pattern().finditer(normalise(text))]
    # Each token is measured with the token before it, since normalising may join an accent to a letter.
    tokens = list(re.finditer(rf"{pattern().pattern}|\s", text))
    pairs = pairwise(["", *(token[0] for token in tokens)])
    ends = np.cumsum([len(normalise(before + token)) - len(normalise(before)) for before, token in pairs])
    owners = np.searchsorted(ends, found, side="right").clip(max=len(tokens) - 1)
    return np.array([tokens[owner].start() for owner in owners], np.int64)


def numbered(texts: Iterable[list[str]]) -> tuple[list[str], list[int], Integers]:
    """The distinct tokens of these split texts, each text's length, and every token's index."""
    vocabulary: dict[str, int] = {}
    ids = [[vocabulary.setdefault(token, len(vocabulary)) for token in tokens] for tokens in texts]
    return list(vocabulary), list(map(len, ids)), np.concatenate(ids)


@dataclass(frozen=True)
class HashEmbedding:
    """Saved models depend on these exact tokens and vectors: a better scheme needs a new name."""

    name: ClassVar[str] = "hash"
    contextual: ClassVar[bool] = False
    width: int = 256

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        vocabulary, lengths, ids = numbered([START, *split(text)[:max_tokens]] for text in texts)
        digests = b"".join(
            hashlib.shake_128(token.encode(errors="replace")).digest(self.width // 8) for token in vocabulary
        )
        bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, self.width)
        return Batch.of_lengths(bits.astype(np.float32) * 2 - 1, lengths, ids)

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        return np.append(-1, starts(text)[:max_tokens])


@dataclass(frozen=True)
class WordVectors(Pretrained["_Table"]):
    """Vectors from a file, which is converted once and memory-mapped from then on.

    A word is looked up as written, then in lower case. An unknown word, or an empty text, is zeros.
    """

    contextual: ClassVar[bool] = False
    name: str
    """The file's absolute path."""
    digest: str
    width: int

    @classmethod
    def open(cls, name: str) -> Self:
        if not (path := Path(name).absolute()).is_file():
            raise EchowellError(f"there is no file of word vectors {name}: check the path of the embedding")
        table = once_for_files([path], _Table, path)
        return cls(str(path), table.digest, table.vectors.shape[1])

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        table = self.loaded()
        tokens = (split(text, keep_case=True)[:max_tokens] or [""] for text in texts)
        vocabulary, lengths, ids = numbered(tokens)
        rows = table.rows(vocabulary)
        return Batch.of_lengths(np.where(rows[:, None] >= 0, table.vectors[rows], 0), lengths, ids)

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        found = starts(text, keep_case=True)[:max_tokens]
        return found if len(found) else np.array([-1])

    def unknown_share(self, texts: Sequence[str]) -> float:
        tokens = [token for text in texts for token in split(text, keep_case=True) if token.isalpha()]
        return float((self.loaded().rows(tokens) < 0).mean()) if tokens else 0.0

    def bundled(self) -> tuple[Self, dict[str, bytes]]:
        """The vectors go as they were converted."""
        folder = self.loaded().folder
        return self, {name: (folder / name).read_bytes() for name in ("digest", *INDEX, "vectors")}

    def _open(self) -> "_Table":
        path = Path(self.source[0])
        if path.is_dir() and not self.is_bundled:
            path /= Path(self.name).name
        if not (path.is_file() or self.is_bundled):
            raise NoSuchFileError(f"the embedding {path} has gone since training")
        table = once_for_files([path], _Table, path)
        self._check_unchanged(self.digest, table.digest)
        return table


class _Table:
    """The memory-mapped vectors. Words are found by their sorted hashes, so no vocabulary is loaded."""

    def __init__(self, path: Path) -> None:
        self.folder = folder = path if unpacking.is_unpacked(str(path)) else _converted(path)
        with failing_as(f"the converted vectors are damaged, so delete {folder}"):
            self.digest, width = (folder / "digest").read_text().split()
            self.keys, self.order = (np.load(folder / name, mmap_mode="r") for name in INDEX)
            self.vectors = np.memmap(folder / "vectors", np.float32, "r").reshape(len(self.keys), int(width))

    def rows(self, tokens: list[str]) -> Integers:
        """Each token's row, as written or else in lower case, or -1 if it is unknown."""
        exact = self._find(tokens)
        return np.where(exact >= 0, exact, self._find(map(str.lower, tokens)))

    def _find(self, tokens: Iterable[str]) -> Integers:
        keys = np.frombuffer(b"".join(_key(token.encode(errors="replace")) for token in tokens), "<u8")
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.order[places], -1)


def _key(word: bytes) -> bytes:
    return hashlib.blake2b(word, digest_size=KEY_BYTES).digest()


def _converted(path: Path) -> Path:
    """The cache's folder of this file's arrays, made if need be. Older versions' folders are deleted."""
    status, stem = path.stat(), _key(bytes(path)).hex()
    folder = files.cache_folder("vectors") / f"{stem}-{status.st_size}-{status.st_mtime_ns}"
    if files.is_filled(folder):
        return folder
    hashes = bytearray()
    with files.filling(folder) as made, progress.stage("Converting word vectors"):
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
    fault = f"{path} is not a whole file of GloVe, word2vec or fastText (.vec) vectors, plain or gzipped"
    with failing_as(fault), path.open("rb") as raw:
        file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        first = file.readline(LONGEST_LINE).removeprefix(codecs.BOM_UTF8)
        lines, fields = iter(lambda: file.readline(LONGEST_LINE), b""), first.split()
        has_header = len(fields) == 2 and all(map(bytes.isdigit, fields))
        promised, width = map(int, fields) if has_header else (None, len(fields) - 1)
        if not 0 < width < LONGEST_LINE or promised == 0:
            raise ValueError("its first line is neither a word and its numbers nor a count and a width")
        if has_header and _is_binary(file, width):
            entries = _binary_entries(file, width)
        else:
            entries = _text_entries(chain([b"" if has_header else first], lines), width)
        count = 0
        for word, vector in entries:
            if not np.isfinite(vector).all():
                raise ValueError(f"the vector of {word.decode(errors='replace')!r} is not finite")
            count += 1
            yield word, vector
        if has_header and count != promised:
            raise ValueError(f"its first line promises {promised:,} words, and it has {count:,}")


def _is_binary(file: IO[bytes], width: int) -> bool:
    """Whether the next vector is written as binary floats, rather than as text."""
    start = file.tell()
    vector = re.split(rb"[ \t]", file.read(LONGEST_WORD + 4 * width), maxsplit=1)[-1][: 4 * width]
    file.seek(start)
    return not re.match(rb"[-+.0-9eEnaif \t\r]+(\n[^\0-\x08\x0e-\x1f]*)?\Z", vector)


def _text_entries(lines: Iterator[bytes], width: int) -> Entries:
    for number, line in enumerate(lines, 1):
        if not (fields := line.split()):
            continue
        # A few of GloVe's words hold spaces, so the word is whatever comes before the numbers.
        is_ragged = len(fields) <= width or (len(fields) > width + 1 and NUMBER.fullmatch(fields[-width - 1]))
        try:
            with np.errstate(over="ignore"):
                vector = np.array(fields[-width:], np.float32)
        except ValueError:
            is_ragged = True
        if is_ragged:
            raise ValueError(f"line {number} is not a word and {width} numbers, in UTF-8")
        yield b" ".join(fields[:-width]), vector


def _binary_entries(file: IO[bytes], width: int) -> Entries:
    """A word ends at a space. Anything cut short is left out, which the count of words then shows."""
    while True:
        word = b"".join(islice(iter(lambda: file.read(1), b" "), LONGEST_WORD)).strip()
        if len(data := file.read(4 * width)) < 4 * width:
            return
        yield word, np.frombuffer(data, "<f4")

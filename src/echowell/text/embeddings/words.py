"""Splitting a text into words, and the embedding that hashes them. Saved models depend on both."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import ClassVar

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine import Batch

# Chinese and Japanese put no spaces between words, so each of their characters is a token.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Phones and word processors curl the quotes and lengthen the dashes that keyboards type plain.
PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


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
    found = [match.start() for match in pattern().finditer(plain(text, keep_case=keep_case))]
    # What each token adds to the one before it, since normalising may join an accent to that.
    tokens = list(re.finditer(rf"{pattern().pattern}|\s", text))
    ends = np.cumsum(
        [
            len(plain(before + token, keep_case=keep_case)) - len(plain(before, keep_case=keep_case))
            for before, token in pairwise(["", *(token[0] for token in tokens)])
        ]
    )
    owners = np.searchsorted(ends, found, side="right").clip(max=len(tokens) - 1)
    return np.array([tokens[owner].start() for owner in owners], np.int64)


# Every text begins with this token, so that even an empty one has a step.
START = ""


def tokenize(text: str, max_tokens: int | None = None) -> list[str]:
    return [START, *split(text)[:max_tokens]]


@dataclass(frozen=True)
class HashEmbedding:
    """Saved models depend on these exact tokens and vectors: a better scheme needs a new name."""

    name: ClassVar[str] = "hash"
    contextual: ClassVar[bool] = False
    width: int = 256

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        vocabulary: dict[str, int] = {}
        ids = [
            [vocabulary.setdefault(token, len(vocabulary)) for token in tokenize(text, max_tokens)]
            for text in texts
        ]
        digests = b"".join(
            hashlib.shake_128(token.encode(errors="replace")).digest(self.width // 8) for token in vocabulary
        )
        bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, self.width)
        return Batch.of_lengths(
            bits.astype(np.float32) * 2 - 1, [len(row) for row in ids], np.concatenate(ids)
        )

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        return np.append(-1, starts(text)[:max_tokens])

    def typical_vectors(self) -> Floats:
        return np.outer([1, -1], np.ones(self.width))

    def unknown_share(self, texts: Sequence[str]) -> float:
        return 0.0

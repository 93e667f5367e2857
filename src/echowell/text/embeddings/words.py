"""Splitting a text into words, and the embedding that hashes them. Saved models depend on both."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import ClassVar

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine import Batch

# Chinese and Japanese put no spaces between words, so each of their characters is a token.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Phones and word processors curl the quotes and lengthen the dashes that keyboards type plain.
PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
# For the hash embedding, every text begins with this token, so that even an empty text has a step.
START = ""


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


def tokenize(text: str, max_tokens: int | None = None) -> list[str]:
    return [START, *split(text)[:max_tokens]]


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
        vocabulary, lengths, ids = numbered(tokenize(text, max_tokens) for text in texts)
        digests = b"".join(
            hashlib.shake_128(token.encode(errors="replace")).digest(self.width // 8) for token in vocabulary
        )
        bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, self.width)
        return Batch.of_lengths(bits.astype(np.float32) * 2 - 1, lengths, ids)

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        return np.append(-1, starts(text)[:max_tokens])

    def typical_vectors(self) -> Floats:
        return np.outer([1, -1], np.ones(self.width))

"""An embedding that needs no download: every word is a pattern of signs, read from its hash."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from echowell.engine import Batch

# Chinese and Japanese put no spaces between words, so each of their characters is a token.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Every text begins with this token, so that even an empty one has a step.
START = ""
# Phones and word processors curl the quotes and lengthen the dashes that keyboards type plain.
PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


@cache
def _token_pattern() -> re.Pattern[str]:
    # \w leaves out combining marks, without which words in Indic scripts fall apart.
    marks = "".join(mark for mark in map(chr, range(0x10000)) if unicodedata.category(mark).startswith("M"))
    return re.compile(rf"(?:[^\W{UNSPACED}]|[{marks}])+|\S")


def tokenize(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).casefold().translate(PLAIN_PUNCTUATION)
    return [START, *_token_pattern().findall(plain)]


@dataclass(frozen=True)
class HashEmbedding:
    """Saved models depend on these exact tokens and vectors: a better scheme needs a new name."""

    name: ClassVar[str] = "hash"
    width: int = 256

    def embed(self, texts: Sequence[str]) -> Batch:
        vocabulary: dict[str, int] = {}
        ids = [[vocabulary.setdefault(token, len(vocabulary)) for token in tokenize(text)] for text in texts]
        digests = b"".join(
            hashlib.shake_128(token.encode(errors="replace")).digest(self.width // 8) for token in vocabulary
        )
        bits = np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, self.width)
        return Batch.of_lengths(
            bits.astype(np.float32) * 2 - 1, [len(row) for row in ids], np.concatenate(ids)
        )

"""An embedding that needs no download: every word is a pattern of signs, read from its hash."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.embeddings import words
from echowell.engine import Batch

# Every text begins with this token, so that even an empty one has a step.
START = ""


def tokenize(text: str, max_tokens: int | None = None) -> list[str]:
    return [START, *words.split(text)[:max_tokens]]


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
        return np.append(-1, words.starts(text)[:max_tokens])

    def typical_vectors(self) -> Floats:
        return np.outer([1, -1], np.ones(self.width))

    def unknown_share(self, texts: Sequence[str]) -> float:
        return 0.0

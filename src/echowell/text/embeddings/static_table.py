"""A pretrained model's table of token vectors, without its encoder: a look-up instead of a pass."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine import Batch
from echowell.errors import failing_as
from echowell.text.embeddings.hub import ORIGINALS, Pretrained, check_unchanged, fetch, locate, once_for_files
from echowell.text.embeddings.subwords import Pieces

PREFIX = "static:"
FILES = ("tokenizer.json", "model.safetensors")
# How the table's name ends in BERT, Model2Vec, sentence-transformers, ModernBERT, GPT-2, T5, Llama.
TABLE_NAMES = (
    *("word_embeddings.weight", "embeddings", "embedding.weight", "tok_embeddings.weight"),
    *("wte.weight", "shared.weight", "embed_tokens.weight"),
)
TYPICAL_ROWS = 2000


@dataclass(frozen=True)
class StaticTable(Pretrained["_Table"]):
    """Which table to load. A token has the same vector wherever it stands."""

    contextual: ClassVar[bool] = False
    model: str
    revision: str | None
    digest: str
    width: int
    weighted: bool = False
    """Whether Model2Vec's `mapping` and `weights` are applied, where the file has them."""

    @classmethod
    def open(cls, name: str) -> Self:
        model = name.removeprefix(PREFIX)
        model, revision = locate(ORIGINALS.get(model, model), FILES[0])
        table = _table(model, revision, weighted=True)
        return cls(model, revision, table.digest, table.vectors.shape[1], weighted=True)

    @property
    def name(self) -> str:
        return PREFIX + self.model

    @property
    def origin(self) -> tuple[str, str | None]:
        return self.model, self.revision

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        table = self.loaded()
        tokens = table.pieces.whole(texts, max_tokens)
        ids = np.fromiter(chain.from_iterable(tokens), np.int64)
        is_used = np.bincount(ids, minlength=len(table.vectors)) > 0
        return Batch.of_lengths(table.vectors[is_used], list(map(len, tokens)), (np.cumsum(is_used) - 1)[ids])

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        return self.loaded().pieces.starts(text, math.inf, max_tokens)

    def typical_vectors(self) -> Floats:
        return evenly_spaced(self.loaded().vectors)

    def bundled(self) -> tuple[Self, dict[str, bytes]]:
        """The table goes without the rest of its model."""
        from safetensors.numpy import save

        (model, revision), table = self.source, save({"embeddings": self.loaded().vectors})
        return self, {FILES[0]: fetch(model, FILES[0], revision).read_bytes(), FILES[1]: table}

    def _open(self) -> "_Table":
        table = _table(*self.source, self.weighted)
        check_unchanged(PREFIX + self.source[0], self.digest, table.digest)
        return table


def evenly_spaced(vectors: Floats) -> Floats:
    """A copy of some thousands of rows, spread over the whole table."""
    return np.array(vectors[:: max(1, len(vectors) // TYPICAL_ROWS)])


class _Table:
    def __init__(self, tokenizer: Path, weights: Path, weighted: bool) -> None:
        from safetensors import safe_open
        from tokenizers import Tokenizer

        self.pieces = Pieces(Tokenizer.from_file(str(tokenizer)))
        with safe_open(weights, "numpy") as file:
            stored = file.keys()
            names = [name for ending in TABLE_NAMES for name in stored if f".{name}".endswith(f".{ending}")]
            if not names:
                raise ValueError("none of its weights is named as one")
            self.vectors = _floats(file, weights, names[0])
            if weighted and "mapping" in stored:  # Each token's row, where tokens share rows.
                self.vectors = self.vectors[file.get_tensor("mapping")]
            if weighted and "weights" in stored:
                self.vectors = self.vectors * _floats(file, weights, "weights")[:, None]
        if self.vectors.ndim != 2 or len(self.vectors) < self.pieces.tokenizer.get_vocab_size():
            raise ValueError(f"{names[0]} does not have a row for each token")
        checksum = hashlib.sha256(tokenizer.read_bytes())
        checksum.update(self.vectors.data)
        self.digest = checksum.hexdigest()


def _floats(file: Any, path: Path, name: str) -> Floats:
    """One tensor of an open safetensors file, in float32."""
    from safetensors import deserialize

    if file.get_slice(name).get_dtype() != "BF16":
        return np.ascontiguousarray(file.get_tensor(name), np.float32)
    # NumPy has no bfloat16, which is the upper half of a float32.
    tensor = dict(deserialize(path.read_bytes()))[name]  # type: ignore[no-untyped-call]
    halves = np.frombuffer(tensor["data"], "<u2").reshape(tensor["shape"])
    return (halves.astype(np.uint32) << 16).view(np.float32)


def _table(model: str, revision: str | None, weighted: bool) -> _Table:
    paths = [fetch(model, filename, revision) for filename in FILES]
    with failing_as(f"the embedding {model} has no usable table of token vectors"):
        return once_for_files(paths, _Table, *paths, weighted)

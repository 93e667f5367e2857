"""A pretrained model's own tokens, which are words and pieces of words, and its table of their vectors."""

import hashlib
import math
import re
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine import Batch
from echowell.errors import failing_as
from echowell.text.embeddings.hub import ORIGINALS, Pretrained, fetch, locate, once_for_files

# BERT's English vocabulary, which most English encoders share, has its 1,000 commonest words from "the" on.
THE, LAST_COMMON = 1996, 3000
# It has one token for most words of English, even in tweets, but also for short words of any language. Of the
# benchmarks' English texts, under one in a thousand has so few known words and letters; of the German, 68%.
WORD, NOT_PROSE = re.compile(r"[^\W\d_]{2,}"), re.compile(r"[@#]\w+|\S+[/@]\S+")
KNOWN_WORDS, KNOWN_LETTERS, LONGEST_SHORT_WORD, FEWEST_LETTERS, FEWEST_WORDS = 0.25, 0.3, 3, 10, 4
MOST_FOREIGN, FEWEST_FOREIGN, JUDGED_CHARACTERS = 0.1, 5, 1000
PREFIX = "static:"
FILES = ("tokenizer.json", "model.safetensors")
# How the table's name ends in BERT, Model2Vec, sentence-transformers, ModernBERT, GPT-2, T5, Llama.
TABLE_NAMES = (
    *("word_embeddings.weight", "embeddings", "embedding.weight", "tok_embeddings.weight"),
    *("wte.weight", "shared.weight", "embed_tokens.weight"),
)


class Pieces:
    """A Hugging Face tokenizer. `opening` and `closing` are the ids that it puts around every text."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        probe = tokenizer.encode("a")
        words = np.flatnonzero(np.array(probe.special_tokens_mask) == 0)
        self.opening, self.closing = probe.ids[: words[0]], probe.ids[words[-1] + 1 :]

    def with_prefix(self, prefix: str) -> Self:
        """A copy that starts every window with `prefix`, whose tokens count as special tokens."""
        prefixed = copy(self)
        prefixed.opening = self.opening + self.tokenizer.encode(prefix.strip(), add_special_tokens=False).ids
        return prefixed

    def windows(self, texts: Sequence[str], size: float, max_tokens: int | None) -> list[list[Integers]]:
        """Each text's token ids, in even windows of at most `size`, with the marks around each window."""
        return [
            self._cut(encoding.ids[:max_tokens], size, self.opening, self.closing, filler=0)
            for encoding in self.tokenizer.encode_batch_fast(_valid(texts), add_special_tokens=False)
        ]

    def whole(self, texts: Sequence[str], max_tokens: int | None) -> list[list[int]]:
        """Each text's token ids as one window."""
        encodings = self.tokenizer.encode_batch_fast(_valid(texts), add_special_tokens=False)
        return [self.opening + each.ids[:max_tokens] + self.closing or [0] for each in encodings]

    def starts(self, text: str, size: float, max_tokens: int | None) -> Integers:
        """For each token of `windows`, a place in the text within its word, or -1 for a special token."""
        offsets = self.tokenizer.encode(_valid([text])[0], add_special_tokens=False).offsets[:max_tokens]
        # Some tokenizers count the space before a word as part of it.
        places = [start + (end - start > 1 and text[start].isspace()) for start, end in offsets]
        marks = [-1] * len(self.opening), [-1] * len(self.closing)
        return np.concatenate(self._cut(places, size, *marks, filler=-1))

    def is_foreign(self, text: str) -> bool | None:
        """For an English tokenizer: whether it knows too few of the words whole. None if they are too few."""
        words = WORD.findall(NOT_PROSE.sub(" ", text[:JUDGED_CHARACTERS]).lower())
        is_term = len(words) < FEWEST_WORDS and all(map(str.isascii, words))  # Such as "Atrial fibrillation".
        if (letters := sum(map(len, words))) < FEWEST_LETTERS or is_term:
            return None
        places = ((len(word), self.tokenizer.token_to_id(word)) for word in words if word.isascii())
        known = [size for size, at in places if at and (size > LONGEST_SHORT_WORD or at < LAST_COMMON)]
        return len(known) <= KNOWN_WORDS * len(words) and sum(known) < KNOWN_LETTERS * letters

    def seem_foreign(self, texts: Sequence[str]) -> bool:
        """Whether a tenth of the texts are foreign."""
        verdicts = [each for each in map(self.is_foreign, texts) if each is not None]
        is_no_chance = sum(verdicts) >= FEWEST_FOREIGN or sum(verdicts) > len(texts) / 2
        return is_no_chance and sum(verdicts) > MOST_FOREIGN * len(verdicts)

    @staticmethod
    def _cut(
        tokens: list[int], size: float, opening: list[int], closing: list[int], filler: int
    ) -> list[Integers]:
        count = max(1, math.ceil(len(tokens) / (size - len(opening) - len(closing))))
        parts = np.array_split(np.array(tokens, np.int64), count)
        return [np.array(opening + part.tolist() + closing or [filler], np.int64) for part in parts]


def _valid(texts: Sequence[str]) -> list[str]:
    """The texts with "?" for each lone surrogate, which the tokenizer would refuse."""
    return [text.encode(errors="replace").decode() for text in texts]


@dataclass(frozen=True)
class StaticTable(Pretrained["_Table"]):
    """A pretrained model without its encoder. A token has the same vector wherever it stands."""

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

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        table = self.loaded()
        tokens = table.pieces.whole(texts, max_tokens)
        ids = np.fromiter(chain.from_iterable(tokens), np.int64)
        is_used = np.bincount(ids, minlength=len(table.vectors)) > 0
        return Batch.of_lengths(table.vectors[is_used], list(map(len, tokens)), (np.cumsum(is_used) - 1)[ids])

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        return self.loaded().pieces.starts(text, math.inf, max_tokens)

    def bundled(self) -> tuple[Self, dict[str, bytes]]:
        """The table goes without the rest of its model."""
        from safetensors.numpy import save

        (model, revision), table = self.source, save({"embeddings": self.loaded().vectors})
        return self, {FILES[0]: fetch(model, FILES[0], revision).read_bytes(), FILES[1]: table}

    def _open(self) -> "_Table":
        table = _table(*self.source, self.weighted)
        self._check_unchanged(self.digest, table.digest)
        return table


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

"""A pretrained transformer encoder: a vector for each token, in its context."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.engine import Batch
from echowell.runtime import limits, threads
from echowell.text.embeddings import cache
from echowell.text.embeddings.hub import Pretrained
from echowell.text.embeddings.subwords import Pieces

# The automatic input scaling is measured on these texts, not on the data, so that all shards agree.
TYPICAL_TEXTS = (
    "When does the last train leave for the coast, and how much is a ticket?",
    "The parcel arrived two weeks late with a cracked lid. I would like my money back.",
    "Shares in the mining group fell 4% on Tuesday after talks with the union broke down.",
    "A warm, funny film that never quite finds its ending.",
    "cant log in since the update, pls help!!",
    "Stir the onions over a low heat until soft, then add the rice and a cup of stock.",
    "She scored twice in the second half to send her team into the final.",
    "Who first described how cells divide?",
    "The server returns an error whenever the file is larger than 20 MB.",
    "Patients who slept badly were more likely to report pain the next morning.",
    "Thanks so much, we loved the garden and will be back in June.",
    "Under the new law, landlords must give three months' notice in writing.",
)

# E5 was trained with a prefix on every text, and its card asks for "query: " when the vectors are features.
E5_NAME, E5_PREFIX = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?", re.I), "query: "


class Runtime(ABC):
    """A loaded encoder, which runs windows of like length together."""

    pieces: Pieces
    digests: tuple[str, ...]
    """The checksums that a saved model may hold for these files. A new model takes the first."""
    batch_tokens: int
    most_padding: float
    """The tokens that a batch may waste. A GPU can afford any number; a CPU, what another call would cost."""
    filler = 0
    parallel = False

    @abstractmethod
    def run(self, ids: Integers, real: Booleans) -> Iterable[Any]:
        """The vectors of each row of `ids`, whose other cells than the `real` ones are padding."""

    def encode(self, windows: list[Integers]) -> list[Any]:
        """Each window's vectors in float32: arrays, or tensors on the device in use."""
        vectors: list[Any] = [None] * len(windows)
        lengths = np.array([len(window) for window in windows])

        def work(batch: list[int]) -> Iterator[None]:
            real = np.arange(lengths[batch[0]]) < lengths[batch, None]
            ids = np.full(real.shape, self.filler)
            ids[real] = np.concatenate([windows[index] for index in batch])
            for index, padded in zip(batch, self.run(ids, real), strict=True):
                vectors[index] = padded[: lengths[index]]
            yield

        batches: list[list[int]] = []
        longest = wasted = 0
        for index in np.argsort(-lengths, kind="stable").tolist():
            wasted += longest - lengths[index]
            is_full = not batches or (len(batches[-1]) + 1) * longest > self.batch_tokens
            if is_full or wasted > self.most_padding:
                batches.append([])
                longest, wasted = lengths[index], 0
            batches[-1].append(index)
        threads.work_through(batches, work, parallel=self.parallel)
        return vectors


@dataclass(frozen=True)
class Encoder(Pretrained[Runtime]):
    """Which encoder to load, and how to run it. A saved model holds these fields, and not the weights."""

    contextual: ClassVar[bool] = True
    name: str
    """A Hugging Face id, or the absolute path of a folder."""
    revision: str | None
    digest: str
    width: int
    window: int
    middle: tuple[int, ...] = field(default=(), kw_only=True)
    """Lower layers, counted from 1. In a token's vector, `width` numbers of each follow the top layer's."""
    prefix = ""
    """Words that the encoder reads at the start of every window. Each subclass has this as a field."""

    def cache_key(self) -> str:
        """What the embedding cache files this encoder's vectors under.

        Fields at their default are left out, so that adding a field keeps the caches on disk valid.
        """
        values = [(each, getattr(self, each.name)) for each in fields(self) if each.compare]
        changed = [f"{each.name}={value!r}" for each, value in values if value != each.default]
        return f"{type(self).__name__}({', '.join(changed)})"

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        """A vector for each token. A text longer than the window is read in full, a window at a time."""
        runtime = self.loaded()
        windows_of_texts = runtime.pieces.with_prefix(self.prefix).windows(texts, self.window, max_tokens)
        windows = [window for windows in windows_of_texts for window in windows]
        lengths = [sum(map(len, windows)) for windows in windows_of_texts]
        size = 8 * sum(lengths) * self.width * (1 + len(self.middle))
        limits.require_memory(size, f"a text of {max(lengths):,} tokens", "set max_tokens")
        if (disk := cache.CURRENT.get()) is None:
            vectors = runtime.encode(windows)
        else:
            vectors = disk.encoded(self.cache_key(), windows, lambda new: map(in_memory, runtime.encode(new)))
        concatenate = np.concatenate if isinstance(vectors[0], np.ndarray) else import_module("torch").cat
        return Batch.of_lengths(concatenate(vectors), lengths)

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        return self.loaded().pieces.with_prefix(self.prefix).starts(text, self.window, max_tokens)


def middle_layers(depth: int) -> tuple[int, ...]:
    """The layers a third and two thirds of the way up. Reading every layer was no more accurate."""
    return tuple(sorted({depth // 3, 2 * depth // 3} - {0}))


def prefix_for(name: str) -> str:
    """The prefix that the model of this id or folder expects, or "" for none."""
    return E5_PREFIX if E5_NAME.fullmatch(Path(name).name) else ""


def in_memory(values: Floats) -> Floats:
    """The values as an array. An encoder on a GPU gives a tensor."""
    return values if isinstance(values, np.ndarray) else np.asarray(values.cpu())

"""A pretrained transformer encoder: a vector for each token, in its context."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.embeddings import cache
from echowell.embeddings.hub import check_unchanged
from echowell.embeddings.subwords import Pieces
from echowell.engine import Batch
from echowell.runtime import devices, limits

# The automatic input scaling is measured on these, not on the data, so that every shard comes to the same.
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


class Runtime(Protocol):
    pieces: Pieces
    digest: str

    def encode(self, windows: list[Integers]) -> list[Any]:
        """Each window's vectors in float32: arrays, or tensors on the device in use."""


@dataclass(frozen=True)
class Encoder(ABC):
    """The identity of an encoder, which is all that a saved model holds of it."""

    contextual: ClassVar[bool] = True
    name: str
    """A Hugging Face id, or the absolute path of a folder."""
    revision: str | None
    digest: str
    width: int
    window: int

    @abstractmethod
    def _load(self) -> Runtime: ...

    def _runtime(self) -> Runtime:
        runtime = self._load()
        check_unchanged(self.name, runtime.digest, self.digest)
        return runtime

    def embed(self, texts: Sequence[str], max_tokens: int | None = None) -> Batch:
        """A text longer than the window is read in full, a window at a time."""
        runtime = self._runtime()
        windows_of_texts = runtime.pieces.windows(texts, self.window, max_tokens)
        windows = [window for windows in windows_of_texts for window in windows]
        lengths = [sum(map(len, windows)) for windows in windows_of_texts]
        limits.require_memory(
            8 * sum(lengths) * self.width, f"a text of {max(lengths):,} tokens", "set max_tokens"
        )
        if (kept := cache.current()) is None:
            vectors = runtime.encode(windows)
        else:
            vectors = kept.encoded(repr(self), windows, lambda new: list(map(_here, runtime.encode(new))))
        if isinstance(vectors[0], np.ndarray):
            return Batch.of_lengths(np.concatenate(vectors), lengths)
        import torch

        return Batch.of_lengths(torch.cat(vectors), lengths)

    def starts(self, text: str, max_tokens: int | None) -> Integers:
        return self._runtime().pieces.starts(text, self.window, max_tokens)

    def typical_vectors(self) -> Floats:
        return _here(self.embed(TYPICAL_TEXTS).values)

    def unknown_share(self, texts: Sequence[str]) -> float:
        return self._runtime().pieces.unknown_share(texts)


def batches(windows: list[Integers], tokens: int) -> Iterator[list[int]]:
    """Indices of windows to encode together, longest first, with about this many tokens in all.

    On a CPU they have one length, so that no work goes into padding. A GPU does better with full batches.
    """
    batch: list[int] = []
    for index in sorted(range(len(windows)), key=lambda index: -len(windows[index])):
        longest = len(windows[batch[0]]) if batch else 0
        pads = devices.current() is None and len(windows[index]) < longest
        if batch and (pads or (len(batch) + 1) * longest > tokens):
            yield batch
            batch = []
        batch.append(index)
    yield batch


def _here(vectors: Any) -> Floats:
    return vectors if isinstance(vectors, np.ndarray) else np.asarray(vectors.cpu())

"""One row of features for each text. They follow from the settings, not from the data, so shards agree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from echowell import checks, engine
from echowell.arrays import Floats, Integers
from echowell.embeddings import Embedding, open_embedding
from echowell.engine import POOLINGS, Batch, Request
from echowell.errors import EchowellError
from echowell.estimators.text.presets import DRIVE_SPREAD, RESERVOIR, preset_of
from echowell.reservoir.stack import Stack, first_layer, leaves_open, planned_units
from echowell.runtime import devices

# An encoder's vectors are held for only this much text at a time. A table's ids are far smaller, and a
# GPU needs far more to be kept busy.
BLOCK_CHARACTERS, LARGE_BLOCK_CHARACTERS = 60_000, 1_000_000
# A text counts as at least this long, which bounds the texts in a block.
LEAST_CHARACTERS = 30


@dataclass(frozen=True)
class TextFeatures:
    embedding: Embedding
    stack: Stack
    pooling: tuple[str, ...]
    bidirectional: bool = False
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        checks.choices("pooling", self.pooling, POOLINGS)
        checks.flag("bidirectional", self.bidirectional)
        if self.max_tokens is not None:
            checks.whole("max_tokens", self.max_tokens)
        if self.embedding.width != self.stack.channels:
            raise EchowellError("the reservoir does not fit the embedding")

    @classmethod
    def draw(cls, settings: Any, texts: Sequence[str] = ("",)) -> Self:
        """From a classifier's settings. Only a reservoir with plasticity adapts to the `texts`."""
        preset, seed = preset_of(settings), checks.seed(settings.random_state)
        embedding = open_embedding(preset.embedding, layer=preset.layer, precision=settings.precision)
        defaults: dict[str, Any] = {"units": preset.units // (1 + bool(settings.bidirectional)), **RESERVOIR}
        if leaves_open(settings.reservoir, "input_scaling"):
            # Weights uniform in ±a have variance a²/3, so W_in u has variance a² ‖u‖² / 3.
            mean_square = np.square(embedding.typical_vectors(), dtype=float).sum(axis=1).mean() or 1.0
            defaults["input_scaling"] = float(f"{DRIVE_SPREAD * np.sqrt(3 / mean_square):.3g}")

        sample = Batch.of([np.zeros((1, embedding.width), np.float32)])
        layers = (
            settings.reservoir
            if isinstance(settings.reservoir, list | tuple)
            else [first_layer(settings.reservoir)]
        )
        if any(getattr(layer, "plasticity", None) for layer in layers):
            with devices.using("cpu"):
                sample = embedding.embed(texts)
        stack = Stack.draw(settings.reservoir, sample, seed, **defaults)
        pooling = pooling_of(settings)
        return cls(embedding, stack, pooling, settings.bidirectional, settings.max_tokens)

    @property
    def size(self) -> int:
        return self.stack.network.units * len(self.pooling) * (1 + self.bidirectional)

    def directions(self, batch: Batch) -> tuple[Batch, ...]:
        """What the reservoir reads, given what the embedding gave."""
        return (batch, batch.reversed()) if self.bidirectional else (batch,)

    def pooled(self, batch: Batch, noise_salt: int | None = None) -> Floats:
        request = Request(self.pooling, noise=None if noise_salt is None else self.stack.noise(noise_salt))
        parts = [engine.run(self.stack.network, each, request).pooled for each in self.directions(batch)]
        return np.hstack(parts) if self.bidirectional else parts[0]

    def blocks(
        self, texts: Sequence[str], advance: Callable[[float], None]
    ) -> Iterator[tuple[Integers, Batch]]:
        """Rows and their vectors. Texts of like length go together, to fill the batches and the lanes."""
        sizes = np.array([len(text) + 1 for text in texts], np.int64)
        order = np.argsort(sizes, kind="stable")
        is_large = not self.embedding.contextual or devices.current() is not None
        most = LARGE_BLOCK_CHARACTERS if is_large else BLOCK_CHARACTERS
        block_of = np.cumsum(np.maximum(sizes[order], LEAST_CHARACTERS)) // most
        for rows in np.split(order, np.flatnonzero(np.diff(block_of)) + 1) if texts else ():
            yield rows, self.embedding.embed([texts[row] for row in rows], self.max_tokens)
            advance(int(sizes[rows].sum()))

    def table(
        self, texts: Sequence[str], advance: Callable[[float], None], noise_salt: int | None = None
    ) -> Floats:
        table = np.empty((len(texts), self.size), self.stack.network.dtype)
        for rows, batch in self.blocks(texts, advance):
            table[rows] = self.pooled(batch, None if noise_salt is None else noise_salt + int(rows[0]))
        return table


def pooling_of(settings: Any) -> tuple[str, ...]:
    pooling = settings.pooling
    return ("mean",) if checks.is_auto(pooling) else checks.choices("pooling", pooling, POOLINGS)


def check_settings(settings: Any) -> None:
    """Those that need no data. The embedding stays loaded."""
    preset = preset_of(settings)
    planned_units(settings.reservoir, preset.units)
    pooling_of(settings)
    open_embedding(preset.embedding, layer=preset.layer, precision=settings.precision)


def characters(texts: Sequence[str]) -> int:
    """The work that `blocks` reports for these texts."""
    return sum(map(len, texts)) + len(texts)

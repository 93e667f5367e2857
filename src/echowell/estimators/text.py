"""Text classification: embedding, reservoir, pooling, readout."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from echowell import checks, engine, progress
from echowell.arrays import Floats, Integers
from echowell.engine import POOLINGS, Batch, Request
from echowell.errors import EchowellError
from echowell.estimators.base import given_ridge, learnt
from echowell.estimators.classifier import Classifier, ClassReadout
from echowell.estimators.labels import encode_labels, is_column
from echowell.reservoir.stack import Stack
from echowell.text import Embedding, open_embedding

RESERVOIR = {"units": 4000, "spectral_radius": 0.5, "leak_rate": 0.1, "dtype": "float32"}
# The standard deviation of W_in u that the automatic input scaling aims at, whatever the embedding.
DRIVE_SPREAD = 1.0
SAMPLE_TEXTS, SAMPLE_CHARACTERS = 64, 1000
# Token vectors are held for only this much text at a time.
BLOCK_CHARACTERS, BLOCK_TEXTS = 60_000, 2048


@dataclass(frozen=True)
class TextFeatures:
    embedding: Embedding
    stack: Stack
    pooling: tuple[str, ...]

    def __post_init__(self) -> None:
        checks.choices("pooling", self.pooling, POOLINGS)
        if self.embedding.width != self.stack.channels:
            raise EchowellError("the reservoir does not fit the embedding")

    @property
    def size(self) -> int:
        return self.stack.network.units * len(self.pooling)

    def blocks(self, texts: list[str], *, noisy: bool = False) -> Iterator[tuple[Integers, Floats]]:
        """Rows and their features. Texts of like length go together, to fill the batches and the lanes."""
        sizes = np.array([len(text) + 1 for text in texts])
        order = np.argsort(sizes, kind="stable")
        block_of = np.cumsum(np.maximum(sizes[order], BLOCK_CHARACTERS // BLOCK_TEXTS)) // BLOCK_CHARACTERS
        with progress.stage(f"Reading {len(texts):,} texts", int(sizes.sum())) as advance:
            for rows in np.split(order, np.flatnonzero(np.diff(block_of)) + 1):
                batch = self.embedding.embed([texts[row] for row in rows])
                request = Request(self.pooling, noise=self.stack.noise(int(rows[0])) if noisy else None)
                yield rows, engine.run(self.stack.network, batch, request).pooled
                advance(int(sizes[rows].sum()))


@dataclass(frozen=True)
class TextModel:
    features: TextFeatures
    readout: ClassReadout

    def __post_init__(self) -> None:
        self.readout.linear.check_features(self.features.size)

    def scores(self, inputs: Any) -> Floats:
        texts = as_texts(inputs)
        scores = np.empty((len(texts), len(self.readout.classes)))
        for rows, features in self.features.blocks(texts) if texts else ():
            scores[rows] = self.readout.linear(features)
        return scores


class TextClassifier(Classifier[TextModel]):
    """Classifies texts with a reservoir that reads their token vectors.

    Args:
        embedding: "auto" for MiniLM-L6, which is downloaded once; "hash", which needs no download; or
            the Hugging Face id or folder of another encoder that is exported to ONNX.
        reservoir: "auto", a `Reservoir`, a list of them for a deep stack, or "passthrough" to pool the
            token vectors themselves.
        pooling: How a text's states become its features, as in `Reservoir.run`. "auto" is "mean".
        ridge: The penalty on the readout's weights. "auto" chooses it by leave-one-out.
        random_state: The seed, for a reservoir that has none.

    Attributes:
        classes_: The labels, sorted.
        embedding_, reservoir_, pooling_, ridge_: The settings that were used.
    """

    def __init__(
        self,
        *,
        embedding: str = "auto",
        reservoir: Any = "auto",
        pooling: str | list[str] = "auto",
        ridge: float | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.embedding = embedding
        self.reservoir = reservoir
        self.pooling = pooling
        self.ridge = ridge
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from texts `X` and their labels `y`, which may be strings, numbers or booleans."""
        texts = as_texts(X)
        if not texts:
            raise EchowellError("texts is empty: give examples of at least two classes")
        classes, targets = encode_labels(y, len(texts))
        weights = checks.sample_weight(sample_weight, len(texts))
        ridge, seed = given_ridge(self.ridge), checks.seed(self.random_state)
        pooling = (
            ("mean",) if checks.is_auto(self.pooling) else checks.choices("pooling", self.pooling, POOLINGS)
        )

        embedding = open_embedding(self.embedding)
        sample = _sample(embedding, texts)
        stack = Stack.draw(self.reservoir, sample, seed, input_scaling=_input_scaling(sample), **RESERVOIR)
        features = TextFeatures(embedding, stack, pooling)
        table = np.empty((len(texts), features.size), stack.network.dtype)
        for rows, block in features.blocks(texts, noisy=True):
            table[rows] = block
        self._model = TextModel(features, ClassReadout.fit(table, classes, targets, weights, ridge))
        return self

    embedding_ = learnt("features.embedding.name")
    reservoir_ = learnt("features.stack.as_setting")
    pooling_ = learnt("features.pooling")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def as_texts(texts: Any) -> list[str]:
    if not is_column(texts):
        raise checks.refuse("texts", texts, "a list of strings (for one text, pass [text])")
    if getattr(texts, "ndim", 1) > 1:
        table = np.asarray(texts)
        if table.shape[1:] != (1,):
            raise EchowellError(
                f"texts must be one column; got shape {table.shape}: select the column of texts"
            )
        texts = table[:, 0]
    checked = list(texts)
    for row, text in enumerate(checked):
        if not isinstance(text, str):
            raise checks.refuse(f"texts[{row}]", text, 'a string (use "" for a missing text)')
    return checked


def _sample(embedding: Embedding, texts: list[str]) -> Batch:
    ordered = sorted(texts)  # So that the order of the rows makes no difference.
    return embedding.embed(
        [text[:SAMPLE_CHARACTERS] for text in ordered[:: max(1, len(texts) // SAMPLE_TEXTS)]]
    )


def _input_scaling(sample: Batch) -> float:
    """Weights uniform in ±a have variance a²/3, so W_in u has variance a² ‖u‖² / 3."""
    mean_square = np.square(np.concatenate(sample.sequences()), dtype=float).sum(axis=1).mean()
    return float(f"{DRIVE_SPREAD * np.sqrt(3 / mean_square):.3g}")

"""A text classifier's settings once they are checked, and the features that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from echowell.embeddings import DEFAULT_EMBEDDING, Embedding, open_embedding
from echowell.engine import Batch
from echowell.estimators.stacking import ReservoirSetting, draw_stack, leaves_open, planned_units, templates
from echowell.models.text_features import TextFeatures
from echowell.runtime import devices


class Preset(NamedTuple):
    embedding: str
    units: int
    layer: int | None = None
    """It applies only to the preset's own embedding."""


# Each is a balance of time against accuracy, chosen on validation data.
PRESETS = {
    "fast": Preset("static:sentence-transformers/all-MiniLM-L6-v2", units=400),
    "default": Preset(DEFAULT_EMBEDDING, units=4000),
    "accurate": Preset("intfloat/e5-base-v2", units=5000, layer=10),
}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RESERVOIR = {"spectral_radius": 0.5, "leak_rate": 0.1, "bias_scaling": 1.0, "dtype": "float32"}
# The standard deviation of W_in u that the automatic input scaling aims at, whatever the embedding.
DRIVE_SPREAD = 1.0


@dataclass(frozen=True)
class TextSettings:
    """`TextClassifier` explains them. The preset is worked in, and a ridge of None is to be chosen."""

    embedding: str
    layer: int | None
    precision: str
    max_tokens: int | None
    reservoir: ReservoirSetting
    units: int
    """For a reservoir that leaves them open."""
    pooling: tuple[str, ...]
    bidirectional: bool
    ngrams: bool
    ridge: float | None
    class_weight: Mapping[Any, float] | str | None
    updatable: bool
    device: str
    seed: int

    @property
    def planned_features(self) -> int:
        """How many features the reservoir will give, known before anything is downloaded or drawn."""
        return planned_units(self.reservoir, self.units) * (1 + self.bidirectional) * len(self.pooling)

    def open_embedding(self) -> Embedding:
        return open_embedding(self.embedding, layer=self.layer, precision=self.precision)

    def draw_features(self, texts: Sequence[str] = ("",)) -> TextFeatures:
        """Open the embedding and draw the reservoir. Only one with plasticity adapts to `texts`."""
        embedding = self.open_embedding()
        defaults: dict[str, Any] = {"units": self.units, **RESERVOIR}
        if leaves_open(self.reservoir, "input_scaling"):
            # Weights uniform in ±a have variance a²/3, so W_in u has variance a² ‖u‖² / 3.
            mean_square = np.square(embedding.typical_vectors(), dtype=float).sum(axis=1).mean() or 1.0
            defaults["input_scaling"] = float(f"{DRIVE_SPREAD * np.sqrt(3 / mean_square):.3g}")
        sample = Batch.of([np.zeros((1, embedding.width), np.float32)])
        if any(layer.plasticity for layer in templates(self.reservoir)):
            with devices.using("cpu"):
                sample = embedding.embed(texts)
        stack = draw_stack(self.reservoir, sample, self.seed, **defaults)
        return TextFeatures(embedding, stack, self.pooling, self.bidirectional, self.max_tokens)

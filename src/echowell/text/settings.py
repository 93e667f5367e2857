"""A text estimator's settings once they are checked, and the features that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from echowell.core.settings import ReservoirSetting, draw_stack, leaves_open, planned_units, templates
from echowell.engine import Batch
from echowell.runtime import devices
from echowell.text.direct_features import DirectFeatures
from echowell.text.embeddings import DEFAULT_EMBEDDING, Embedding, open_embedding
from echowell.text.embeddings.encoder import TYPICAL_TEXTS
from echowell.text.features import TextFeatures
from echowell.text.label_names import Descriptions

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Preset(NamedTuple):
    embedding: str
    units: int
    units_beside_direct: int
    layer: int | None = None
    """The layer applies only to the preset's own embedding."""
    foreign: str | None = MULTILINGUAL


# Each is a balance of time against accuracy, chosen on validation data.
PRESETS = {
    "fast": Preset(
        "static:sentence-transformers/all-MiniLM-L6-v2", 400, 400, foreign=f"static:{MULTILINGUAL}"
    ),
    "default": Preset(DEFAULT_EMBEDDING, 4000, 2000),
    "accurate": Preset("intfloat/e5-base-v2", 5000, 5000, layer=10),
    "multilingual": Preset(MULTILINGUAL, 4000, 2000, foreign=None),
}
RESERVOIR = {"spectral_radius": 0.5, "leak_rate": 0.1, "bias_scaling": 1.0, "dtype": "float32"}
# The standard deviation of W_in u that the automatic input scaling aims at, whatever the embedding.
DRIVE_SPREAD = 1.0
# The variance of each block of features over typical texts, next to the reservoir's.
SENTENCE_VARIANCE, OTHER_VARIANCE = 1.5, 1 / 3


@dataclass(frozen=True)
class TextSettings:
    """The settings that `TextClassifier` explains, with the preset applied. A ridge of None is chosen."""

    embedding: str
    foreign: str | None
    """For a preset's English embedding: the one to take for texts in other languages."""
    layer: int | None
    precision: str
    max_tokens: int | None
    reservoir: ReservoirSetting
    units: int
    """The units of a reservoir whose own setting is "auto"."""
    pooling: tuple[str, ...]
    bidirectional: bool
    direct: bool
    ngrams: bool
    ridge: float | None
    device: str
    seed: int
    descriptions: Descriptions = False
    class_weight: Mapping[Any, float] | str | None = None
    updatable: bool = False
    regression: bool = False

    @property
    def planned_features(self) -> int:
        """How many features the reservoir will give, known before anything is downloaded or drawn."""
        return planned_units(self.reservoir, self.units) * (1 + self.bidirectional) * len(self.pooling)

    def open_embedding(self) -> Embedding:
        middle = self.direct and self.layer is None
        return open_embedding(self.embedding, layer=self.layer, precision=self.precision, with_middle=middle)

    def draw_features(self, texts: Sequence[str] = ("",), embedding: Embedding | None = None) -> TextFeatures:
        """Draw the reservoir, and open the embedding unless it is given. Only plasticity reads `texts`."""
        embedding = embedding or self.open_embedding()
        with devices.using("cpu"):
            typical = embedding.embed(TYPICAL_TEXTS) if self.direct else None
        direct = _unscaled(embedding, typical) if typical else None
        defaults: dict[str, Any] = {"units": self.units, **RESERVOIR}
        if leaves_open(self.reservoir, "input_scaling"):
            # Weights uniform in ±a have variance a²/3, so W_in u has variance a² ‖u‖² / 3.
            mixed = direct.mixed(typical) if typical and direct and len(direct.mix) > 1 else None
            vectors = mixed.values if mixed else embedding.typical_vectors()
            mean_square = np.square(vectors, dtype=float).sum(axis=1).mean() or 1.0
            defaults["input_scaling"] = float(f"{DRIVE_SPREAD * np.sqrt(3 / mean_square):.3g}")
        sample = Batch.of([np.zeros((1, embedding.width), np.float32)])
        if any(layer.plasticity for layer in templates(self.reservoir)):
            with devices.using("cpu"):
                sample = direct.mixed(embedding.embed(texts)) if direct else embedding.embed(texts)
        stack = draw_stack(self.reservoir, sample, self.seed, **defaults)
        features = TextFeatures(embedding, stack, self.pooling, self.bidirectional, self.max_tokens, direct)
        if typical and direct:
            features = replace(features, direct=_scaled(features, direct, typical))
        return features


def _unscaled(embedding: Embedding, typical: Batch) -> DirectFeatures:
    """Direct features with scales of 1, whose mix weighs the layers alike at about the top layer's size."""
    layers = typical.values.reshape(len(typical.values), -1, embedding.width)
    sizes = np.sqrt(np.square(layers, dtype=float).mean(axis=(0, 2))) + 1e-30
    maxima = len(sizes) * embedding.contextual
    mix = sizes[0] / sizes / len(sizes)
    return DirectFeatures(mix, np.ones(len(mix)), np.ones(maxima), np.zeros((maxima, embedding.width)))


def _scaled(features: TextFeatures, direct: DirectFeatures, typical: Batch) -> DirectFeatures:
    """The direct features, scaled on fixed texts and not on the data, so that all shards agree."""
    with devices.using("cpu"):
        own, states = np.hsplit(features.pooled(typical).astype(float), [direct.size])
    blocks, layers = own.reshape(len(own), -1, direct.width), len(direct.mix)
    wanted = np.append(SENTENCE_VARIANCE, np.full(blocks.shape[1] - 1, OTHER_VARIANCE))
    # An embedding may know none of these texts' words.
    variances = np.append(states.var(axis=0).sum(), blocks.var(axis=0).sum(axis=1))
    variances[variances < 1e-9] = 1
    scales = np.sqrt(wanted * variances[0] / variances[1:])
    return DirectFeatures(direct.mix, scales[:layers], scales[layers:], blocks[:, layers:].mean(axis=0))

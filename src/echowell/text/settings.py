"""A text estimator's settings once they are checked, and the features that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.base import is_regressor

from echowell import checks
from echowell.core.estimator import given_ridge
from echowell.core.settings import draw_stack, planned_units, templates
from echowell.data.schema import Schema
from echowell.engine import POOLINGS, Batch
from echowell.errors import EchowellError, tell
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.readout.row_summary import KeptRows
from echowell.runtime import devices, limits
from echowell.text.embeddings import DEFAULT_EMBEDDING, Embedding, are_foreign, open_embedding
from echowell.text.embeddings.encoder import TYPICAL_TEXTS
from echowell.text.embeddings.subwords import StaticTable
from echowell.text.embeddings.words import WordVectors
from echowell.text.features import DirectFeatures, TextFeatures
from echowell.text.model import TextModel

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


Descriptions = Mapping[Any, str] | Literal[False]
"""The descriptions by label, or False to use neither descriptions nor the labels' names."""


class Preset(NamedTuple):
    embedding: str
    units: int
    units_beside_direct: int
    layer: int | None = None
    """The layer applies only to the preset's own embedding."""
    foreign: str | None = MULTILINGUAL
    """The embedding to take instead for texts that are not in English."""


# Each is a balance of time against accuracy, chosen on validation data.
PRESETS = {
    "fast": Preset(f"static:{MINILM}", 400, 400, foreign=f"static:{MULTILINGUAL}"),
    "default": Preset(DEFAULT_EMBEDDING, 4000, 2000),
    "accurate": Preset("intfloat/e5-base-v2", 5000, 5000, layer=10),
    "multilingual": Preset(MULTILINGUAL, 4000, 2000, foreign=None),
}
RESERVOIR = {"spectral_radius": 0.5, "leak_rate": 0.1, "bias_scaling": 1.0, "dtype": "float32"}
# A released checkpoint must draw the same weights again. Texts run many at a time, where runs gain nothing.
TOPOLOGY = "random"
# The standard deviation of W_in u that the automatic input scaling aims at, whatever the embedding.
DRIVE_SPREAD = 1.0
# The variance of each block of features over typical texts, next to the reservoir's.
SENTENCE_VARIANCE, OTHER_VARIANCE = 1.5, 1 / 3
PLASTICITY_TEXTS, TYPICAL_ROWS = 64, 2000


class Start(NamedTuple):
    """What is known before the rows are read."""

    model: TextModel | None = None
    """A model whose features are reused, so that none are drawn."""
    schema: Schema | None = None
    """What `model` reads."""
    kept: KeptRows | None = None
    """The rows that `model` has learnt, if the new rows are to be added to them."""
    updates: bool = False
    """Whether the model is to be updatable, whatever its setting."""
    forgets: bool = False
    """Whether the new rows are to be taken out of the `kept` rows instead."""
    only_new: bool = False
    """Whether to refuse rows that are mostly `kept` already."""
    matrix_width: int | None = None
    """The number of labels, if they came as a matrix of 0 and 1."""
    expected_labels: tuple[Any, ...] = ()
    whole: bool = False
    """Whether every row is to be left out in turn, and not only a sample."""

    @property
    def rows(self) -> int:
        return self.kept.summary.rows if self.kept else 0


class TextSettings:
    """An estimator's settings once they are checked, with its preset applied. A ridge of None is chosen."""

    def __init__(self, given: Any, start: Start) -> None:
        preset = PRESETS[checks.choice("preset", given.preset, PRESETS)]
        if not checks.is_auto(given.embedding):
            preset = preset._replace(embedding=given.embedding, layer=None, foreign=None)
        self.preset = preset
        self.layer = preset.layer if given.layer is None else given.layer
        self.precision = given.precision
        self.max_tokens = None if given.max_tokens is None else checks.whole("max_tokens", given.max_tokens)
        self.descriptions = checked_descriptions(getattr(given, "label_descriptions", False))
        self.ngrams = checks.is_auto(given.ngrams) or checks.flag("ngrams", given.ngrams)
        is_usual = bool(self.descriptions) or (self.ngrams and checks.is_auto(given.pooling))
        self.direct = is_usual if checks.is_auto(given.direct) else checks.flag("direct", given.direct)
        if self.descriptions and not self.direct:
            raise EchowellError("label_descriptions are read by the direct features: leave direct at 'auto'")
        self.reservoir = given.reservoir
        self.bidirectional = checks.flag("bidirectional", given.bidirectional)
        self.units = (preset.units_beside_direct if self.direct else preset.units) // (1 + self.bidirectional)
        pooling = "mean" if checks.is_auto(given.pooling) else given.pooling
        self.pooling = checks.choices("pooling", pooling, POOLINGS)
        self.ridge = given_ridge(given.ridge)
        self.class_weight = getattr(given, "class_weight", None)
        self.updatable = checks.flag("updatable", getattr(given, "updatable", False)) or start.updates
        if self.updatable and isinstance(self.class_weight, str):
            raise checks.refuse("class_weight", self.class_weight, "a dictionary for an updatable model")
        self.tiny_ridge = accumulator_for(self.ridge) is QRAccumulator
        if start.kept:  # New rows are summarised as the old ones were.
            self.ngrams = start.kept.summary.counts is not None
            self.tiny_ridge = start.kept.summary.tiny_ridge
        self.whole = start.whole
        self.regression = is_regressor(given)
        self.device = given.device
        self.seed = checks.seed(given.random_state)

    @property
    def planned_features(self) -> int:
        """How many features the reservoir will give, known before anything is downloaded or drawn."""
        return planned_units(self.reservoir, self.units) * (1 + self.bidirectional) * len(self.pooling)

    def require_memory(self, rows: int, features: int, classes: int) -> None:
        limits.require_readout_memory(rows, features, classes)
        if self.tiny_ridge:  # It has no dual, however few the rows.
            limits.require_statistics_memory(features, classes, copies=3)

    @cached_property
    def embedding(self) -> Embedding:
        middle = self.direct and self.layer is None
        name = self.preset.embedding
        return open_embedding(name, layer=self.layer, precision=self.precision, with_middle=middle)

    def draw_features(self, texts: Sequence[str] = ("",)) -> TextFeatures:
        """Open the embedding and draw the reservoir. A sample of `texts` shows which language they are in."""
        embedding = self.embedding
        if self.preset.foreign and are_foreign(embedding, texts):
            tell(f"Many of the texts are not in English, so --embedding is {self.preset.foreign}")
            embedding = open_embedding(self.preset.foreign, precision=self.precision, with_middle=self.direct)
        with devices.using("cpu"):
            typical = embedding.embed(TYPICAL_TEXTS)
            direct = _unscaled(embedding, typical) if self.direct else None
            mixed = direct.mixed if direct else lambda tokens: tokens
            defaults = {"units": self.units, "input_scaling": _input_scaling(embedding, mixed(typical))}
            is_plastic = any(layer.plasticity for layer in templates(self.reservoir))
            sample = embedding.embed(texts[:PLASTICITY_TEXTS]) if is_plastic else typical
            stack = draw_stack(
                self.reservoir, mixed(sample), self.seed, **defaults, topology=TOPOLOGY, **RESERVOIR
            )
            drawn = TextFeatures(embedding, stack, self.pooling, self.bidirectional, self.max_tokens, direct)
            return replace(drawn, direct=_scaled(drawn, direct, typical)) if direct else drawn


def _input_scaling(embedding: Embedding, typical: Batch) -> float:
    """Weights uniform in ±a have variance a²/3, so W_in u has variance a² ‖u‖² / 3."""
    vectors = typical.values
    if isinstance(embedding, StaticTable | WordVectors):  # It may know none of the typical texts' words.
        vectors = embedding.loaded().vectors
        vectors = vectors[:: max(1, len(vectors) // TYPICAL_ROWS)]
    mean_square = np.square(vectors, dtype=float).sum(axis=1).mean() or 1.0
    return float(f"{DRIVE_SPREAD * np.sqrt(3 / mean_square):.3g}")


def _unscaled(embedding: Embedding, typical: Batch) -> DirectFeatures:
    """Direct features with scales of 1, whose mix weighs the layers alike at about the top layer's size."""
    layers = typical.values.reshape(len(typical.values), -1, embedding.width)
    sizes = np.sqrt(np.square(layers, dtype=float).mean(axis=(0, 2))) + 1e-30
    maxima = len(sizes) * embedding.contextual
    mix = sizes[0] / sizes / len(sizes)
    return DirectFeatures(mix, np.ones(len(mix)), np.ones(maxima), np.zeros((maxima, embedding.width)))


def _scaled(features: TextFeatures, direct: DirectFeatures, typical: Batch) -> DirectFeatures:
    """The direct features, scaled on fixed texts and not on the data, so that all shards agree."""
    own, states = np.hsplit(features.pooled(typical).astype(float), [direct.size])
    blocks, layers = own.reshape(len(own), -1, direct.width), len(direct.mix)
    wanted = np.append(SENTENCE_VARIANCE, np.full(blocks.shape[1] - 1, OTHER_VARIANCE))
    # An embedding may know none of these texts' words.
    variances = np.append(states.var(axis=0).sum(), blocks.var(axis=0).sum(axis=1))
    variances[variances < 1e-9] = 1
    scales = np.sqrt(wanted * variances[0] / variances[1:])
    return DirectFeatures(direct.mix, scales[:layers], scales[layers:], blocks[:, layers:].mean(axis=0))


def checked_descriptions(setting: Any) -> Descriptions:
    if setting is None or setting is False:
        return {} if setting is None else False
    if not (isinstance(setting, Mapping) and all(isinstance(text, str) for text in setting.values())):
        raise checks.refuse("label_descriptions", setting, "a dictionary from labels to texts, or False")
    return setting

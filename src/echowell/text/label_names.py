"""What the labels mean, as features: from their descriptions, or from names that are words."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from echowell import checks
from echowell.arrays import Array, Floats
from echowell.core.outputs import Classes
from echowell.core.targets import meaning
from echowell.errors import EchowellError, warn
from echowell.readout.linear import Linear
from echowell.text.features import TextFeatures
from echowell.text.model import TextModel

Descriptions = Mapping[Any, str] | Literal[False]
"""The descriptions by label, or False to use neither descriptions nor the labels' names."""

BETWEEN_WORDS = re.compile(r"[_\-:./|]+|(?<=[a-z])(?=[A-Z])")
JOINTS = re.compile(r"(?<=\w)[\s_-]+(?=\w)")
# Three letters, or a single letter in a script whose words can be so short.
WORD = re.compile(r"[^\W\d_]{3}|(?=[^\0-\u08ff])[^\W\d_]")
# An encoder was trained on sentences, and knows a name better inside a few of them than alone.
FRAMES = ("{}", "This is {}.", "I feel {}.", "It is about {}.", "a text about {}")
NAMES_AT_ONCE = 500
UNCALIBRATED_SHARPNESS = 8.0


def checked_descriptions(setting: Any) -> Descriptions:
    if setting is None or setting is False:
        return {} if setting is None else False
    if not isinstance(setting, Mapping):
        raise checks.refuse("label_descriptions", setting, "a dictionary from labels to texts, or False")
    for label, description in setting.items():
        if not isinstance(description, str):
            raise checks.refuse(f"label_descriptions[{label!r}]", description, "a string")
    return setting


def respelt(descriptions: Descriptions, labels: Sequence[Any]) -> Descriptions:
    """Match keys such as "Late delivery" or "1" to existing labels such as "late_delivery" or 1."""
    if not descriptions:
        return descriptions
    known, waiting = set(labels), {_spelling(label): label for label in labels if label not in descriptions}
    return {
        key if key in known else waiting.pop(_spelling(key), key): text for key, text in descriptions.items()
    }


def _spelling(label: Any) -> float | str:
    plain = meaning(str(label).strip())
    return JOINTS.sub("", plain).casefold() if isinstance(plain, str) else plain


def meanings(classes: Array, descriptions: Descriptions) -> list[str]:
    """A text for each label, or "" where there is none. Names that differ only in a number mean nothing."""
    if descriptions is False:
        return [""] * len(classes)
    labels = classes.tolist()
    names = [BETWEEN_WORDS.sub(" ", own).strip().lower() if isinstance(own, str) else "" for own in labels]
    names = [name if WORD.search(name) else "" for name in names]
    if len({re.sub(r"\d+|\b\w\b", "", name) for name in names if name}) < 2:
        names = [""] * len(names)
    return [descriptions.get(label, "").strip() or name for label, name in zip(labels, names, strict=True)]


def name_features(features: TextFeatures, classes: Array, descriptions: Descriptions) -> Floats:
    """(classes, `features.means`): how each label's meaning differs from their mean, or 0 if it has none."""
    texts, table = meanings(classes, descriptions), np.zeros((len(classes), len(features.means)))
    if features.direct and len(named := np.flatnonzero([bool(text) for text in texts])) > 1:
        frames = FRAMES if features.embedding.contextual else FRAMES[:1]
        for start in range(0, len(named), NAMES_AT_ONCE):
            own = named[start : start + NAMES_AT_ONCE]
            tokens = features.embedding.embed([frame.format(texts[row]) for row in own for frame in frames])
            pooled = features.direct.pooled(tokens)[:, features.means]
            table[own] = pooled.reshape(len(own), len(frames), -1).mean(axis=1)
        table[named] -= table[named].mean(axis=0)
    return table


def by_similarity(features: TextFeatures, names: Floats) -> Linear | None:
    """A readout of a text's similarity to each label's name, or None if the names are all alike."""
    if (spread := np.square(names).sum(axis=1).mean()) < 1e-9:
        return None
    weights = np.zeros((features.size, len(names)))
    weights[features.means] = names.T / spread
    return Linear(weights, np.zeros(len(names)))


def from_descriptions(features: TextFeatures, classes: Array, descriptions: Descriptions) -> TextModel:
    """A first model, for when there are no rows at all. It warns that it is not calibrated."""
    if (linear := by_similarity(features, name_features(features, classes, descriptions))) is None:
        raise EchowellError("with no rows, label_descriptions must describe at least two labels differently")
    warn("with no rows to learn from, the probabilities are uncalibrated: label a few rows of each class")
    return TextModel(features, linear, 0.0, Classes(classes, "single", UNCALIBRATED_SHARPNESS, None))

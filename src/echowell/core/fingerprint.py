"""Digests of data and settings, by which a checkpoint or a journal is matched to its fit or search.

Released checkpoints and journals hold these digests, so the digest of a given value must never change.
"""

import hashlib
import inspect
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
from scipy.sparse import issparse

# The settings that a digest of format 2 or 3 covers even at their defaults. This table never changes.
_TEXT = "preset embedding layer precision max_tokens reservoir pooling bidirectional ngrams"
_SEQUENCE = "reservoir pooling bidirectional differences standardize"
FORMAT_3 = {
    "TextClassifier": f"{_TEXT} class_weight updatable ridge device random_state",
    "TextRegressor": f"{_TEXT} direct ridge device random_state",
    "SequenceClassifier": f"{_SEQUENCE} ridge device random_state",
    "SequenceRegressor": f"{_SEQUENCE} ridge device random_state",
    "ESNRegressor": "reservoir washout feedback standardize updatable ridge device random_state",
    "Forecaster": "horizon mode reservoir lags degree detrend shared square_root jitter standardize ridge "
    "device random_state",
    "Reservoir": "units connections density spectral_radius leak_rate input_scaling bias_scaling topology "
    "timescale oscillators period_range bulk_radius activation noise plasticity recurrent_weights "
    "input_weights bias dtype random_state",
}


def setting_digests(estimator: Any, others: dict[str, Any]) -> dict[str, str]:
    """A digest of each setting that results depend on, and of the `others`, by name."""
    settings = estimator.get_params() | others
    return {name: fingerprint(value) for name, value in settings.items() if name != "device"}


def other_settings(stored: dict[str, str] | str, digests: dict[str, str], estimator: Any) -> str | None:
    """How stored digests differ from these, in words, or None. A setting not stored must have its default."""
    if isinstance(stored, str):  # An earlier format's one digest for all, which did not match.
        return "settings"
    expected = _default_digests(type(estimator)) | stored
    changed = [name for name in digests if expected.get(name, digests[name]) != digests[name]]
    changed += [name for name in stored if name not in digests and "__" not in name]
    # "reservoir__units" says more than "reservoir".
    return f"settings ({max(changed, key=lambda name: '__' in name)})" if changed else None


def format_3_settings(estimator: Any) -> dict[str, Any]:
    """The settings as formats 2 and 3 listed them: without those that are newer and have their defaults."""
    settings: dict[str, Any] = estimator.get_params(deep=False)
    for kind in (kind for kind in type(estimator).__mro__ if kind.__name__ in FORMAT_3):
        defaults = _default_digests(kind)
        for name in (settings.keys() & defaults.keys()).difference(FORMAT_3[kind.__name__].split()):
            if fingerprint(settings[name]) == defaults[name]:
                del settings[name]
    return settings | {"device": None} if "device" in settings else settings


def _default_digests(kind: type) -> dict[str, str]:
    return {name: fingerprint(each.default) for name, each in inspect.signature(kind).parameters.items()}


def fingerprint(value: Any) -> str:
    """A digest of the contents. A pickle would also depend on which parts happen to be the same object."""
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(b"%d:" % len(piece) + piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.generic):
        value = value.item()
    elif hasattr(value, "get_params"):
        value = [type(value).__name__, format_3_settings(value)]
    elif isinstance(value, np.random.Generator | np.random.RandomState):
        value = None  # The seed that it gave is taken from the checkpoint.
    elif issparse(value):
        value = [value.shape, *value.nonzero(), value.tocsr().data]
    elif isinstance(value, Mapping):
        value = sorted(value.items())
    elif isinstance(value, Set):
        value = sorted(map(fingerprint, value))
    elif hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            yield from (str(array.shape).encode(), array.astype(float).tobytes())
            return
        value = array.tolist()
    if isinstance(value, list | tuple):
        yield b"[%d" % len(value)
        for item in value:
            yield from _pieces(item)
    else:
        yield ascii(value).encode()

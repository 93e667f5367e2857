"""Which settings are searched, over what ranges, and which point Optuna would try next.

The settings left at "auto" are searched, around what they came to in the default fit.
"""

import math
import numbers
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from echowell import checks
from echowell.checks import is_auto
from echowell.core.estimator import NESTED
from echowell.core.settings import first_layer, templates
from echowell.errors import EchowellError, require
from echowell.reservoir.reservoir import SCALES, Reservoir
from echowell.sequences.estimator import SequenceEstimator

Point = dict[str, float]
"""For each dimension, a number in its range or the index of one of its options."""


class Range(NamedTuple):
    """Whole numbers if both ends are. A point below `least` means `instead`: one exact value to try too."""

    low: float
    high: float
    log: bool = False
    least: float = -math.inf
    instead: Any = 0.0

    def value(self, point: float) -> Any:
        if point < self.least:
            return self.instead
        return point if isinstance(point, int) else min(max(float(f"{point:.3g}"), self.low), self.high)

    def distribution(self, kinds: Any) -> Any:
        kind = kinds.IntDistribution if isinstance(self.low, int) else kinds.FloatDistribution
        return kind(self.low, self.high, log=self.log)


class Options(NamedTuple):
    values: Sequence[Any]

    def value(self, point: float) -> Any:
        return self.values[int(point)]

    def distribution(self, kinds: Any) -> Any:
        return kinds.CategoricalDistribution(list(range(len(self.values))))


Space = Mapping[str, Range | Options]

DYNAMICS = {
    "spectral_radius": Range(0.05, 1.7),
    "leak_rate": Range(0.02, 1.0, log=True),
    "bias_scaling": Range(-0.5, 2.0, least=0.0),
}
# These are searched from the defaults' value divided by the factor to the same multiplied by it.
FACTORS = {"input_scaling": 10.0, "timescale": 10.0, "ridge": 1000.0}
# Stands in where the defaults went without a reservoir.
INPUT_SCALING = 0.3
POOLINGS = ("auto", "mean", "max", "last")
LOG_ABOVE_RATIO = 10
RANDOM_TRIALS = 6
COUNTS = ("units", "lags", "degree", "washout", "layer", "max_tokens", "oscillators")


def require_optuna() -> Any:
    return require("optuna", extra="tune", purpose="tuning")


def propose(space: Space, history: Sequence[tuple[Point, float]], seed: int, number: int) -> Point:
    """The next point, by a tree-structured Parzen estimator, given earlier points and their losses.

    No state is kept between calls, so a resumed search goes the same way as an unbroken search.
    """
    optuna = require_optuna()
    distributions = {name: each.distribution(optuna.distributions) for name, each in space.items()}
    own_seed = int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=own_seed)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # It would announce each new study.
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    for point, loss in history:
        with suppress(ValueError):  # The defaults, or a starting point outside the ranges.
            study.add_trial(optuna.trial.create_trial(params=point, distributions=distributions, value=loss))
    return dict(study.ask(distributions).params)


def values_at(space: Space, point: Point) -> dict[str, Any]:
    return {name: space[name].value(place) for name, place in point.items()}


def anchors_of(model: Any) -> dict[str, float]:
    """What the fitted defaults chose, for the ranges that depend on the data."""
    anchors = {"ridge": float(model.ridge_) or 1.0, "input_scaling": INPUT_SCALING}
    if (layer := first_layer(model.reservoir_)) is not None:
        if layer.input_weights is None:
            anchors["input_scaling"] = float(np.max(layer.input_scaling))
        if layer.topology == "multiscale":
            anchors["timescale"] = float(layer.timescale)
        if layer.topology == "oscillator" and np.ndim(layer.input_scaling) and layer.spectral_radius == 1:
            anchors["replaying_units"] = float(layer.units)
    return anchors


def open_space(estimator: Any, anchors: Mapping[str, float], given: Space) -> Space:
    space: dict[str, Range | Options] = {}
    dimensions = DYNAMICS.copy()
    for name in filter(FACTORS.get, anchors):
        dimensions[name] = Range(anchors[name] / FACTORS[name], anchors[name] * FACTORS[name], log=True)
    ridges = dimensions.pop("ridge")
    if units := int(anchors.get("replaying_units", 0)):  # Any other dynamics would lose the pattern.
        oscillators = Range(max(1, units // 40), max(2, units // 5), log=True)
        dimensions = {"units": Range(units, 2 * units), "oscillators": oscillators}
    if "timescale" in anchors:  # One leak for all would undo the blocks' own.
        del dimensions["leak_rate"]
        dimensions["timescale"] = dimensions["timescale"]._replace(least=1.0, instead=1.0)
    for name, dimension in dimensions.items():
        if _open_layers(templates(estimator.reservoir), name):
            space[NESTED + name] = dimension
    if isinstance(estimator, SequenceEstimator) and is_auto(estimator.pooling):
        space["pooling"] = Options(POOLINGS)
    if space or given:  # Then each fit picks its own ridge, from all candidates at once.
        return {**space, **given}
    if is_auto(estimator.ridge):
        return {"ridge": ridges}
    raise EchowellError("there is nothing to tune: leave a setting at 'auto', or name settings in space")


def given_space(estimator: Any, space: Any) -> Space:
    if space is None:
        return {}
    if not isinstance(space, Mapping):
        raise checks.refuse("space", space, "a dictionary from settings to (low, high) or to lists of values")
    known = set(estimator.get_params(deep=False))
    if first_layer(estimator.reservoir) is not None:
        known |= {NESTED + name for name in Reservoir().get_params()}
    for name in space:
        checks.choice("each name in space", name, sorted(known))
    return {name: _dimension(name, values) for name, values in space.items()}


def configured(estimator: Any, settings: Mapping[str, Any], forced: Space) -> Any:
    """An unfitted copy. In a deep stack, a setting goes to the layers that leave it open, unless `forced`."""
    own = {name: value for name, value in settings.items() if not name.startswith(NESTED)}
    model = clone(clone(estimator).set_params(**own))
    layers = templates(model.reservoir)
    for key in settings.keys() - own.keys():
        name = key.removeprefix(NESTED)
        for layer in layers if key in forced else _open_layers(layers, name):
            layer.set_params(**{name: settings[key]})
            if is_auto(model.reservoir):
                model.reservoir = layer
    return model


def _open_layers(layers: list[Reservoir], name: str) -> list[Reservoir]:
    """A deeper layer's inputs are states, for which the first layer's input scaling means nothing."""
    supplied = [weights for weights, scale in SCALES.items() if scale == name]
    return [
        layer
        for layer in (layers[:1] if name == "input_scaling" else layers)
        if is_auto(getattr(layer, name)) and all(getattr(layer, weights) is None for weights in supplied)
    ]


def _dimension(name: str, values: Any) -> Range | Options:
    if isinstance(values, list) and values:
        return Options(values)
    is_pair = isinstance(values, tuple) and len(values) == 2
    are_numbers = is_pair and all(isinstance(end, numbers.Real) and math.isfinite(end) for end in values)
    if are_numbers and values[0] < values[1]:
        # A range of (0, 1) for a radius means every number between, not two.
        whole = name.endswith(COUNTS) and all(isinstance(end, numbers.Integral) for end in values)
        low, high = map(int, values) if whole else map(float, values)
        return Range(low, high, log=low > 0 and high >= LOG_ABOVE_RATIO * low)
    raise checks.refuse(f"space[{name!r}]", values, "a tuple (low, high) or a list of values")

"""The next settings to try, from Optuna's tree-structured Parzen estimator."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from echowell.errors import require

RANDOM_TRIALS = 6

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


class Options(NamedTuple):
    values: Sequence[Any]

    def value(self, point: float) -> Any:
        return self.values[int(point)]


Space = Mapping[str, Range | Options]


def require_optuna() -> Any:
    return require("optuna", extra="tune", purpose="tuning")


def propose(space: Space, history: Sequence[tuple[Point, float]], seed: int, number: int) -> Point:
    """From points and their losses. Nothing else is carried along, so a resumed search goes the same way."""
    optuna = require_optuna()
    distributions = {name: _distribution(optuna.distributions, each) for name, each in space.items()}
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=RANDOM_TRIALS, seed=int(np.random.SeedSequence([seed, number]).generate_state(1)[0])
    )
    with _quiet(optuna):
        study = optuna.create_study(sampler=sampler)
        study.add_trials(
            optuna.trial.create_trial(params=point, distributions=distributions, value=loss)
            for point, loss in history
            if _within(space, point)
        )
        return dict(study.ask(distributions).params)


def values_at(space: Space, point: Point) -> dict[str, Any]:
    return {name: space[name].value(place) for name, place in point.items()}


def _within(space: Space, point: Point) -> bool:
    return point.keys() == space.keys() and all(
        isinstance(each, Options) or each.low <= point[name] <= each.high for name, each in space.items()
    )


def _distribution(kinds: Any, dimension: Range | Options) -> Any:
    if isinstance(dimension, Options):
        return kinds.CategoricalDistribution(list(range(len(dimension.values))))
    whole = isinstance(dimension.low, int) and isinstance(dimension.high, int)
    kind = kinds.IntDistribution if whole else kinds.FloatDistribution
    return kind(dimension.low, dimension.high, log=dimension.log)


@contextmanager
def _quiet(optuna: Any) -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)

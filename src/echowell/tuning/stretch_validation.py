"""Validation for estimators that work step by step. Neighbouring steps are nearly alike, so what is held
out is the end of each series, or whole series."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from echowell.arrays import Floats
from echowell.errors import EchowellError
from echowell.forecast.estimator import Forecaster
from echowell.forecast.panel import read_panel
from echowell.forecast.timeline import filled
from echowell.signals.regression.estimator import paired_series
from echowell.signals.regression.fit import FEWEST_SERIES
from echowell.tuning.row_validation import HELD_OUT, Score, as_groups, hold_out, relative_error

# More would not change the choice, and a closed loop pays for each with a step of the reservoir.
MOST_ORIGINS = 500
RESTARTS = 8


class Series(NamedTuple):
    """The two arguments of `fit`: inputs and outputs, or a forecaster's series and its inputs."""

    X: Floats
    y: Floats | None
    start: int | None = None
    """The first step to score, if training has seen the steps before it."""

    def head(self, steps: int) -> "Series":
        return Series(self.X[:steps], None if self.y is None else self.y[:steps])


@dataclass(frozen=True)
class StretchTask:
    train: list[Series]
    validation: list[Series]

    @classmethod
    def split(cls, estimator: Any, X: Any, y: Any, options: dict[str, Any], seed: int) -> Self:
        if "sample_weight" in options:
            raise EchowellError(f"{type(estimator).__name__} takes no sample_weight: leave it out")
        series = _series(estimator, X, y)
        if "validation_data" in options:
            others = _series(estimator, *options["validation_data"])
            return cls(series, _continued(series, others) if isinstance(estimator, Forecaster) else others)
        groups = options.get("groups")
        if groups is None and len(series) >= FEWEST_SERIES and not isinstance(estimator, Forecaster):
            # Hold out whole series: the end of one may be the only place where something happens.
            groups = np.arange(len(series))
        if groups is not None:
            kept, held = hold_out(as_groups(groups, len(series), "series"), None, seed)
            return cls([series[index] for index in kept], [series[index] for index in held])
        least = estimator.horizon if isinstance(estimator, Forecaster) else 1
        starts = [len(each.X) - max(least, round(HELD_OUT * len(each.X))) for each in series]
        # A series too short to cut still serves for training.
        cuts = [
            (each, start if start > least else len(each.X))
            for each, start in zip(series, starts, strict=True)
        ]
        validation = [each._replace(start=start) for each, start in cuts if start < len(each.X)]
        if not validation:
            raise EchowellError("the series is too short to hold out its end: give more, or validation_data")
        return cls([each.head(start) for each, start in cuts], validation)

    def fit(self, model: Any) -> Any:
        y = None if self.train[0].y is None else [each.y for each in self.train]
        return model.fit([each.X for each in self.train], y)

    def score(self, model: Any) -> Score:
        predicted, actual = [], []
        for X, y, start in self.validation:
            if isinstance(model, Forecaster):
                start = start or len(X) // 2
                stride = -(-(len(X) - start) * len(self.validation) // MOST_ORIGINS)
                backtest = model.backtest(X, y, start=start, stride=stride)
                predicted.append(backtest.forecasts.reshape(-1, X.shape[1]))
                actual.append(backtest.actuals.reshape(-1, X.shape[1]))
            else:
                assert y is not None
                washout = min(model.washout_, len(X) // 2)
                runs = [(0, washout, len(X))] if start is None else _from_rest(start, len(X), washout)
                for first, scored, stop in runs:
                    predicted.append(model.predict(X[first:stop])[scored - first :])
                    actual.append(y[scored:stop])
        return relative_error(np.concatenate(predicted), np.concatenate(actual))


def _from_rest(start: int, stop: int, washout: int) -> list[tuple[int, int, int]]:
    """Runs that together score these steps: where each leaves rest, where its scoring starts, and its end.

    A reservoir that does not forget can do well from the state that training left, and fail from any other.
    """
    cuts = np.unique(np.linspace(start, stop, RESTARTS + 1).astype(int)).tolist()
    return [(max(0, first - washout), first, last) for first, last in pairwise(cuts)]


def _series(estimator: Any, X: Any, y: Any) -> list[Series]:
    if not isinstance(estimator, Forecaster):
        inputs, outputs = paired_series(X, y, None)
        return list(map(Series, inputs.sequences(), outputs.sequences()))
    timeline = filled(read_panel("series", X, y, 1).timeline, ())
    return [
        Series(values, None if y is None else known[: len(values)])
        for values, known in zip(timeline.values.sequences(), timeline.known.sequences(), strict=True)
    ]


def _continued(series: list[Series], later: list[Series]) -> list[Series]:
    def widths(each: Series) -> tuple[int, int]:
        return each.X.shape[1], 0 if each.y is None else each.y.shape[1]

    if list(map(widths, series)) != list(map(widths, later)):
        raise EchowellError(
            "a forecaster's validation_data must hold the steps that follow each training series, "
            "with the same channels and inputs"
        )
    return [
        Series(
            np.concatenate([first.X, then.X]),
            None if first.y is None or then.y is None else np.concatenate([first.y, then.y]),
            len(first.X),
        )
        for first, then in zip(series, later, strict=True)
    ]

"""How a trial is scored: the data that is held out, and the metric.

Texts and sequences hold out rows. The neighbouring steps of a series are nearly alike, so estimators that
work step by step hold out the end of each series, or whole series.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.metrics import get_scorer, get_scorer_names

from echowell import checks, metrics
from echowell.arrays import Floats, Integers
from echowell.core.targets import as_labels, is_column, taken, truth_table
from echowell.errors import EchowellError
from echowell.forecast.estimator import Forecaster
from echowell.forecast.panel import Wanted, read_panel
from echowell.forecast.timeline import filled
from echowell.signals.regression.estimator import paired_series
from echowell.signals.regression.fit import FEWEST_SERIES
from echowell.text.inputs import labels_of

HELD_OUT = 0.2
# More would not change the choice, and a closed loop pays for each with a step of the reservoir.
MOST_ORIGINS = 500
RESTARTS = 8


class Scoring(NamedTuple):
    """A scorer in scikit-learn's form, whose score is better the higher it is."""

    name: str
    scorer: Callable[..., float]

    @classmethod
    def of(cls, given: Any) -> Self:
        if inspect.isfunction(given) and given.__module__.startswith("sklearn.metrics."):
            raise EchowellError(f"scoring is a metric, not a scorer: wrap {given.__name__} in make_scorer")
        if callable(given):
            return cls(getattr(given, "__name__", repr(given)), given)
        return cls(checks.choice("scoring", given, get_scorer_names()), get_scorer(given))

    def score(self, model: Any, X: Any, y: Any, **weights: Floats) -> "Score":
        if not np.isfinite(value := float(self.scorer(model, X, y, **weights))):
            raise EchowellError(f"scoring gave {value} on the held-out data: it must give a finite number")
        return Score(self.name, value, -value)


class _Predictions(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """What a scorer gets in place of a model of series, whose predictions are already made."""

    def predict(self, X: Floats) -> Floats:
        return X


class Score(NamedTuple):
    metric: str
    value: float
    loss: float
    """What the search lowers."""


@dataclass(frozen=True)
class RowTask:
    train: tuple[Any, Any]
    options: dict[str, Any]
    """The further arguments of `fit`."""
    validation: tuple[Any, Any]
    weights: Floats
    scoring: Scoring | None = None

    @classmethod
    def split(cls, estimator: Any, X: Any, y: Any, options: dict[str, Any], seed: int) -> Self:
        """`options` are those of validation_data, groups and sample_weight that were given."""
        X, y = _paired("X", X, y)
        if "validation_data" in options:
            validation = _paired("validation_data", *options["validation_data"])
            return cls((X, y), accepted(estimator, options), validation, np.ones(len(validation[0])))
        weights = checks.sample_weight(options.get("sample_weight"), len(X))
        groups = as_groups(options["groups"], len(X), "row") if "groups" in options else None
        if groups is None:
            # A text on both sides would reward learning it by heart.
            keys = [own if isinstance(own, str) else row for row, own in enumerate(X)]
            kept, held = hold_out(keys, _strata(y) if is_classifier(estimator) else None, seed)
        else:
            kept, held = hold_out(groups, None, seed)
        if not weights[held].any():
            raise EchowellError("every held-out row has a sample_weight of 0: give validation_data")
        columns = {"groups": groups, "sample_weight": weights}
        options = {name: taken(columns[name], kept) for name in accepted(estimator, options)}
        return cls((taken(X, kept), taken(y, kept)), options, (taken(X, held), taken(y, held)), weights[held])

    def fit(self, model: Any) -> Any:
        return model.fit(*self.train, **self.options)

    def score(self, model: Any) -> Score:
        X, y = self.validation
        if self.scoring:
            weights = {"sample_weight": self.weights} if np.ptp(self.weights) else {}
            return self.scoring.score(model, X, y, **weights)
        if not is_classifier(model):
            predicted = model.predict(X).reshape(len(X), -1)
            return relative_error(predicted, checks.finite("y", y).reshape(len(X), -1), self.weights)
        probabilities, multilabel = model.predict_proba(X), getattr(model, "multilabel_", False)
        labels = list(labels_of(y)) if multilabel else as_labels(y, len(X))
        decided = metrics.decide(probabilities, multilabel, usual=getattr(model, "threshold_", 0.5))
        truth, chosen, _ = truth_table(labels, model.classes_, decided)
        known = truth[:, : len(model.classes_)]
        if multilabel:
            metric, value = "micro_f1", metrics.f1(metrics.label_counts(truth, chosen, self.weights))
        elif known.any():
            metric, value = "accuracy", metrics.accuracy(truth, chosen, self.weights)
        else:
            raise EchowellError(
                "no label of the validation rows occurs in training: check the labels, and the groups"
            )
        # Counts tie often. The Brier score, scaled to less than one row, breaks the ties.
        brier = metrics.mean_squared_error(probabilities, known, self.weights)
        return Score(metric, value, 1 - value + brier / (known.size + 1))


class Series(NamedTuple):
    """The two arguments of `fit`: inputs and outputs, or a forecaster's series and its inputs."""

    X: Floats
    y: Floats | None
    start: int | None = None
    """The first step to score, if training has seen the steps before it."""

    def head(self, steps: int) -> "Series":
        return Series(self.X[:steps], None if self.y is None else self.y[:steps])

    def followed_by(self, later: "Series") -> "Series":
        y = None if self.y is None or later.y is None else np.concatenate([self.y, later.y])
        return Series(np.concatenate([self.X, later.X]), y, len(self.X))


@dataclass(frozen=True)
class StretchTask:
    train: list[Series]
    validation: list[Series]
    scoring: Scoring | None = None

    @classmethod
    def split(cls, estimator: Any, X: Any, y: Any, options: dict[str, Any], seed: int) -> Self:
        if "sample_weight" in options:
            raise EchowellError(f"{type(estimator).__name__} takes no sample_weight: leave it out")
        series = _series(estimator, X, y)
        if "validation_data" in options:
            later_X, later_y = options["validation_data"]
            others = _series(estimator, later_X, later_y, len(series))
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
        cuts = [(each, at if at > least else len(each.X)) for each, at in zip(series, starts, strict=True)]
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
        pair = np.concatenate(predicted), np.concatenate(actual)
        return self.scoring.score(_Predictions(), *pair) if self.scoring else relative_error(*pair)


def relative_error(predicted: Floats, actual: Floats, weights: Floats | None = None) -> Score:
    """The root mean squared error, with each output in units of its standard deviation."""
    if predicted.shape != actual.shape:
        raise EchowellError(
            f"the validation data has {actual.shape[1]} output(s), and the training data {predicted.shape[1]}"
        )
    spread = np.where(actual.std(axis=0) > 0, actual.std(axis=0), 1)
    error = metrics.mean_squared_error(predicted / spread, actual / spread, weights) ** 0.5
    return Score("nrmse", error, error)


def hold_out(groups: Sequence[Hashable], strata: Sequence[Hashable] | None, seed: int) -> list[Integers]:
    """The rows to train on, and the rest: about a fifth of each stratum, in whole groups, and never all."""
    members, by_stratum = defaultdict(list), defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)
    for rows in members.values():
        by_stratum[None if strata is None else strata[rows[0]]].append(rows)
    generator, held = np.random.default_rng(seed), np.zeros(len(groups), bool)
    for its_groups in by_stratum.values():
        wanted = HELD_OUT * sum(map(len, its_groups))
        for index in generator.permutation(len(its_groups))[1:]:
            if wanted > 0:
                held[its_groups[index]] = True
                wanted -= len(its_groups[index])
    if not held.any():
        raise EchowellError("there are too few rows or groups to hold any out: give more, or validation_data")
    return [np.flatnonzero(~held), np.flatnonzero(held)]


def as_groups(groups: Any, count: int, thing: str) -> list[Any]:
    listed = np.asarray(groups).tolist() if hasattr(groups, "dtype") else groups
    if not is_column(listed) or len(listed := list(listed)) != count:
        raise checks.refuse("groups", groups, f"{count} values, one for each {thing}")
    if not all(isinstance(group, Hashable) for group in listed):
        raise checks.refuse("groups", groups, "strings or numbers")
    return list(listed)


def accepted(estimator: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options that the estimator's `fit` takes."""
    names = inspect.signature(estimator.fit).parameters
    return {name: value for name, value in options.items() if name in names}


def _paired(name: str, X: Any, y: Any) -> tuple[Any, Any]:
    X, y = checks.plain(X), checks.plain(y)
    y = y.toarray() if issparse(y) else y
    for part, values in (name, X), (f"the y of {name}" if name != "X" else "y", y):
        if not is_column(values):
            raise checks.refuse(part, values, "a list with one item for each row")
    if getattr(X, "shape", ())[1:] == (1,):  # A table whose one column holds the texts.
        X = [row[0] if isinstance(row[0], str) else row for row in np.asarray(X)]
    X, y = (own if getattr(own, "ndim", 1) > 1 else list(own) for own in (X, y))
    if len(X) != len(y) or not len(X):
        raise EchowellError(f"{name} has {len(X)} rows and {len(y)} answers: give an answer for each row")
    return X, y


def _strata(y: Any) -> list[Hashable] | None:
    if getattr(y, "shape", (0, 1))[1:] != (1,) or any(isinstance(own, Set | list | tuple) for own in y):
        return None
    return as_labels(y, len(y))


def _from_rest(start: int, stop: int, washout: int) -> list[tuple[int, int, int]]:
    """Runs that together score these steps: where each leaves rest, where its scoring starts, and its end.

    A reservoir that does not forget can do well from the state that training left, and fail from any other.
    """
    cuts = np.unique(np.linspace(start, stop, RESTARTS + 1).astype(int)).tolist()
    return [(max(0, first - washout), first, last) for first, last in pairwise(cuts)]


def _series(estimator: Any, X: Any, y: Any, count: int = 0) -> list[Series]:
    """The series, with a forecaster's gaps filled. `count` is how many its training data came to."""
    if not isinstance(estimator, Forecaster):
        inputs, outputs = paired_series(X, y, None)
        return list(map(Series, inputs.sequences(), outputs.sequences()))
    panel = read_panel("series", X, y, Wanted(horizon=1))
    timeline = filled(panel.timeline, ())
    series = [
        Series(values, None if y is None else known[: len(values)])
        for values, known in zip(timeline.values.sequences(), timeline.known.sequences(), strict=True)
    ]
    if count in (0, len(series)) or panel.layout.container not in ("one", "wide"):
        return series
    # A table whose columns start at different steps is read as a series for each column. That may be so of
    # the training table or of this one alone, so split this one as the training table was split.
    longest = series[panel.skipped.argmin()]
    padded = [np.pad(each.X, ((len(longest.X) - len(each.X), 0), (0, 0)), "edge") for each in series]
    return [Series(part, longest.y) for part in np.array_split(np.hstack(padded), count, axis=1)]


def _continued(series: list[Series], later: list[Series]) -> list[Series]:
    def widths(each: Series) -> tuple[int, int]:
        return each.X.shape[1], 0 if each.y is None else each.y.shape[1]

    if list(map(widths, series)) != list(map(widths, later)):
        raise EchowellError(
            "a forecaster's validation_data must hold the steps that follow each training series, "
            "with the same channels and inputs"
        )
    return list(map(Series.followed_by, series, later))

"""How a trial is scored: the data that is held out, and the metric.

Texts and sequences hold out rows. The neighbouring steps of a series are nearly alike, so estimators that
work step by step hold out the end of each series, or whole series.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.metrics import get_scorer, get_scorer_names

from echowell import checks, metrics
from echowell.arrays import Floats, Integers
from echowell.core.targets import as_labels, is_column, taken, truth_table
from echowell.data.cells import undressed
from echowell.errors import EchowellError
from echowell.forecast.estimator import Forecaster
from echowell.forecast.panel import Wanted, read_panel
from echowell.forecast.timeline import filled
from echowell.signals.regression.estimator import paired_series
from echowell.signals.regression.fit import FEWEST_SERIES
from echowell.text.batch import are_many_copies
from echowell.text.inputs import labels_of

HELD_OUT = 0.2
# More would not change the choice, and a closed loop pays for each with a step of the reservoir.
MOST_ORIGINS = 500
RESTARTS = 8


class Score(NamedTuple):
    metric: str
    value: float
    loss: float
    """What the search lowers."""


Scoring = tuple[str, Callable[..., float]]
"""The name of a scorer in scikit-learn's form, and the scorer. Its score is better the higher it is."""


def as_scoring(given: Any) -> Scoring:
    if inspect.isfunction(given) and given.__module__.startswith("sklearn.metrics."):
        raise EchowellError(f"scoring is a metric, not a scorer: wrap {given.__name__} in make_scorer")
    if callable(given):
        return getattr(given, "__name__", repr(given)), given
    return checks.choice("scoring", given, get_scorer_names()), get_scorer(given)


def score(scoring: Scoring | None, model: Any, X: Any, y: Any, weights: Floats) -> Score:
    """By `scoring`, or else by accuracy, micro F1 or NRMSE."""
    if scoring is None:
        return _of_classifier(model, X, y, weights) if is_classifier(model) else _nrmse(model, X, y, weights)
    name, scorer = scoring
    value = float(scorer(model, X, y, sample_weight=weights) if np.ptp(weights) else scorer(model, X, y))
    if not np.isfinite(value):
        raise EchowellError(f"scoring gave {value} on the held-out data: it must give a finite number")
    return Score(name, value, -value)


def _of_classifier(model: Any, X: Any, y: Any, weights: Floats) -> Score:
    probabilities, multilabel = model.predict_proba(X), getattr(model, "multilabel_", False)
    labels = list(labels_of(y)) if multilabel else as_labels(y, len(X))
    decided = metrics.decide(probabilities, multilabel, usual=getattr(model, "threshold_", 0.5))
    truth, chosen, _ = truth_table(labels, model.classes_, decided)
    known = truth[:, : len(model.classes_)]
    if multilabel:
        metric, value = "micro_f1", metrics.f1(metrics.label_counts(truth, chosen, weights))
    elif known.any():
        metric, value = "accuracy", metrics.accuracy(truth, chosen, weights)
    else:
        raise EchowellError("no label of the validation rows occurs in training: check the labels and groups")
    # Counts tie often. The Brier score, scaled to less than one row, breaks the ties.
    brier = metrics.mean_squared_error(probabilities, known, weights)
    return Score(metric, value, 1 - value + brier / (known.size + 1))


def _nrmse(model: Any, X: Any, y: Any, weights: Floats) -> Score:
    """The root mean squared error, with each output in units of its standard deviation."""
    predicted, actual = model.predict(X).reshape(len(X), -1), checks.finite("y", y).reshape(len(X), -1)
    if (trained := predicted.shape[1]) != (given := actual.shape[1]):
        raise EchowellError(f"the validation data has {given} output(s), and the training data {trained}")
    spread = np.where(actual.std(axis=0) > 0, actual.std(axis=0), 1)
    error = metrics.mean_squared_error(predicted / spread, actual / spread, weights) ** 0.5
    if not np.isfinite(error):
        raise EchowellError("the validation error overflowed: scale the data down")
    return Score("nrmse", error, error)


class _Predictions(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """What a scorer gets in place of a model of series, whose predictions are already made."""

    def predict(self, X: Floats) -> Floats:
        return X


class RowTask:
    """Rows to train on, and rows to score. `options` may hold validation_data, groups and sample_weight."""

    def __init__(self, estimator: Any, X: Any, y: Any, options: dict[str, Any], seed: int) -> None:
        self.train = X, y = _paired("X", X, y)
        self.options = accepted(estimator, options)
        if "validation_data" in options:
            X, y = _paired("validation_data", *options["validation_data"])
            self.validation: tuple[Any, Any, Floats] = X, y, np.ones(len(X))
            return
        weights = checks.sample_weight(options.get("sample_weight"), len(X))
        if "groups" in options:
            groups, strata = as_groups(options["groups"], len(X), "row"), None
        else:  # A text on both sides would reward learning it by heart. So would a reply or a forward.
            groups = [own if isinstance(own, str) else row for row, own in enumerate(X)]
            copies = [undressed(own) if isinstance(own, str) else own for own in groups]
            groups = copies if are_many_copies(len(set(copies)), len(set(groups))) else groups
            strata = _strata(y) if is_classifier(estimator) else None
        kept, held = hold_out(groups, strata, seed)
        if not weights[held].any():
            raise EchowellError("every held-out row has a sample_weight of 0: give validation_data")
        self.train = taken(X, kept), taken(y, kept)
        self.options = {name: taken(groups if name == "groups" else weights, kept) for name in self.options}
        self.validation = taken(X, held), taken(y, held), weights[held]

    def run(self, model: Any, scoring: Scoring | None) -> Score:
        return score(scoring, model.fit(*self.train, **self.options), *self.validation)


class Series(NamedTuple):
    """The two arguments of `fit`: inputs and outputs, or a forecaster's series and its inputs."""

    X: Floats
    y: Any
    start: int | None = None
    """The first step to score, if training has seen the steps before it."""


class StretchTask:
    """As `RowTask`, for series. The held-out steps are predicted here, and the predictions are scored."""

    def __init__(self, estimator: Any, X: Any, y: Any, options: dict[str, Any], seed: int) -> None:
        if "sample_weight" in options:
            raise EchowellError(f"{type(estimator).__name__} takes no sample_weight: leave it out")
        self.train = series = _series(estimator, X, y)
        is_forecaster, groups = isinstance(estimator, Forecaster), options.get("groups")
        if groups is None and len(series) >= FEWEST_SERIES and not is_forecaster:
            # Hold out whole series: the end of one may be the only place where something happens.
            groups = np.arange(len(series))
        if "validation_data" in options:
            X, y = options["validation_data"]
            others = _series(estimator, X, y, len(series))
            self.validation = _continued(series, others) if is_forecaster else others
        elif groups is not None:
            sides = hold_out(as_groups(groups, len(series), "series"), None, seed)
            self.train, self.validation = (taken(series, side) for side in sides)
        else:
            least = checks.whole("horizon", estimator.horizon) if is_forecaster else 1
            self.train, self.validation = _cut_off_ends(series, least)

    def run(self, model: Any, scoring: Scoring | None) -> Score:
        seconds = None if self.train[0].y is None else [each.y for each in self.train]
        model.fit([each.X for each in self.train], seconds)
        pairs = [pair for series in self.validation for pair in self._predicted(model, *series)]
        predicted, actual = map(np.concatenate, zip(*pairs, strict=True))
        return score(scoring, _Predictions(), predicted, actual, np.ones(len(actual)))

    def _predicted(self, model: Any, X: Floats, y: Any, start: int | None) -> Iterator[tuple[Floats, Floats]]:
        """Predictions for stretches of one series, each with its actual values."""
        if isinstance(model, Forecaster):
            start = start or len(X) // 2
            stride = -(-(len(X) - start) * len(self.validation) // MOST_ORIGINS)
            backtest = model.backtest(X, y, start=start, stride=stride)
            yield backtest.forecasts.reshape(-1, X.shape[1]), backtest.actuals.reshape(-1, X.shape[1])
            return
        # Each stretch is run from rest. A reservoir that does not forget can do well from the state that
        # training left, and fail from any other.
        washout = min(model.washout_, len(X) // 2)
        cuts = [washout, len(X)] if start is None else np.linspace(start, len(X), RESTARTS + 1, dtype=int)
        for first, stop in pairwise(np.unique(cuts)):
            yield model.predict(X[max(0, first - washout) : stop])[first - stop :], y[first:stop]


def _cut_off_ends(series: list[Series], least: int) -> tuple[list[Series], list[Series]]:
    """The series without their last fifth, of at least `least` steps; and the series, to score that end."""
    train, validation = [], []
    for X, y, _ in series:
        if (start := len(X) - max(least, round(HELD_OUT * len(X)))) > least:
            train.append(Series(X[:start], None if y is None else y[:start]))
            validation.append(Series(X, y, start))
        else:  # A series too short to cut still serves for training.
            train.append(Series(X, y))
    if not validation:
        raise EchowellError("the series is too short to hold out its end: give more, or validation_data")
    return train, validation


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
    listed = list(listed) if is_column(listed) else []
    if len(listed) != count or not all(isinstance(group, Hashable) for group in listed):
        raise checks.refuse("groups", groups, f"{count} strings or numbers, one for each {thing}")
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
    """Each training series with the steps that follow it, which are the steps to score."""

    def widths(each: Series) -> tuple[int, int]:
        return each.X.shape[1], 0 if each.y is None else each.y.shape[1]

    if list(map(widths, series)) != list(map(widths, later)):
        raise EchowellError(
            "a forecaster's validation_data must hold the steps that follow each training series, "
            "with the same channels and inputs"
        )
    return [
        Series(np.vstack([X, next_X]), None if y is None else np.vstack([y, next_y]), len(X))
        for (X, y, _), (next_X, next_y, _) in zip(series, later, strict=True)
    ]

"""`echowell.tune`."""

import itertools
import math
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar

from sklearn.base import clone

from echowell import checks
from echowell.core.estimator import Estimator
from echowell.errors import EchowellError
from echowell.forecast.estimator import Forecaster
from echowell.runtime import progress
from echowell.runtime.cluster import connect
from echowell.signals.anomalies.estimator import AnomalyDetector
from echowell.signals.labels.estimator import ESNClassifier
from echowell.signals.regression.estimator import ESNRegressor
from echowell.text.classifier import TextClassifier
from echowell.text.embeddings import cache
from echowell.text.regressor import TextRegressor
from echowell.tuning.journal import Entry, Journal
from echowell.tuning.proposals import Space, propose, require_optuna, values_at
from echowell.tuning.row_validation import RowTask, accepted
from echowell.tuning.space import anchors_of, configured, given_space, open_space
from echowell.tuning.stretch_validation import StretchTask
from echowell.tuning.trials import Candidate, Task, attempt, fit_and_score, on_workers

Tuned = TypeVar("Tuned", bound=Estimator[Any])


@dataclass(frozen=True)
class Trial:
    number: int
    settings: dict[str, Any]
    """Those that differ from the estimator's own: none in trial 0."""
    score: float | None
    """On the validation data; None if the trial failed with `error`."""
    seconds: float
    error: str | None


@dataclass(frozen=True)
class Tuning:
    metric: str
    """"accuracy" or "micro_f1", the higher the better; or "nrmse", the lower."""
    trials: list[Trial]
    best: Trial


def tune(
    estimator: Tuned,
    X: Any,
    y: Any = None,
    *,
    trials: int | None = 40,
    seconds: float | None = None,
    validation_data: tuple[Any, Any] | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    space: Mapping[str, Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
) -> Tuned:
    """Search the settings left at "auto", and return a copy of the estimator fitted with the best.

    The copy's `tuning_` has the `metric`, all `trials` and the `best`. Trial 0 is the estimator as given.

    Args:
        X, y: Inputs and their answers, in memory. For a `Forecaster`, the series and its inputs, if any.
        trials: How many to run in all, or None to go on until `seconds` have passed.
        seconds: No trial starts after this much searching.
        validation_data: A pair like `X, y` to score on, which is never trained on; for a `Forecaster`,
            the steps that follow. Without it a fifth is held out, and rejoins for the final fit.
        groups: One value for each row, or for each of many series. A group is held out whole.
        sample_weight: One for each row, for training and for held-out rows.
        space: Further settings to search, or other ranges: `{"reservoir__units": (100, 2000)}`. A tuple
            is a range, and a list holds the values to choose from.
        checkpoint: A file that keeps each trial. The same call resumes from it, within the same budget.
        scheduler: The address of a Dask scheduler whose workers run the trials.
    """
    if not isinstance(estimator, Estimator):
        raise checks.refuse("estimator", estimator, "one of echowell's, such as TextClassifier()")
    if isinstance(estimator, ESNClassifier | AnomalyDetector):
        raise EchowellError(
            f"tune does not take an {type(estimator).__name__}, whose fit already chooses its settings"
        )
    budget = _Budget.of(trials, seconds)
    options = _options(validation_data=validation_data, groups=groups, sample_weight=sample_weight)
    given = given_space(estimator, space)
    require_optuna()
    X, y = (list(each) if isinstance(each, Iterator) else each for each in (X, y))
    journal = Journal.open(
        checkpoint, [X, y, options], [estimator, given], checks.seed(estimator.random_state)
    )
    # Trials differ in their settings alone, and the final model has the weights that were scored.
    estimator = clone(estimator).set_params(random_state=journal.seed)
    if isinstance(estimator, Forecaster):
        checks.whole("horizon", estimator.horizon)
    kind = StretchTask if isinstance(estimator, ESNRegressor | Forecaster) else RowTask
    task = kind.split(estimator, X, y, options, journal.seed)

    with ExitStack() as stack:
        if scheduler is not None:
            with connect(scheduler):  # Fail now, and not after the first trial.
                pass
        if isinstance(estimator, TextClassifier | TextRegressor) and cache.current() is None:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="echowell-"))
            stack.enter_context(cache.embedding_cache(folder))
        search = _Search(estimator, task, given, journal, checkpoint)
        tuning = search.run(budget, scheduler)
        model: Tuned = configured(estimator, tuning.best.settings, given)
        model.fit(X, y, **accepted(model, options))
    model.tuning_ = tuning
    return model


@dataclass(frozen=True)
class _Budget:
    trials: float
    seconds: float

    @classmethod
    def of(cls, trials: Any, seconds: Any) -> "_Budget":
        if trials is None and seconds is None:
            raise EchowellError("the search would never end: give trials or seconds")
        return cls(
            math.inf if trials is None else checks.whole("trials", trials),
            math.inf if seconds is None else checks.number("seconds", seconds, above=True),
        )

    def share(self, journal: Journal) -> float:
        return min(1, max(len(journal.entries) / self.trials, journal.seconds / self.seconds))


@dataclass
class _Search:
    estimator: Any
    task: Task
    given: Space
    journal: Journal
    checkpoint: str | os.PathLike[str] | None

    def run(self, budget: _Budget, scheduler: str | None) -> Tuning:
        journal = self.journal
        started, shown = time.perf_counter() - journal.seconds, 0.0
        with progress.stage("Tuning", 1) as advance:

            def done(entry: Entry) -> None:
                nonlocal shown
                journal.entries.append(entry)
                journal.seconds = time.perf_counter() - started
                journal.save(self.checkpoint)
                advance(budget.share(journal) - shown)
                shown = budget.share(journal)

            if not journal.entries:
                done(self._try_defaults())
            space = open_space(self.estimator, journal.anchors, self.given)
            candidates = self._candidates(space, budget)
            if scheduler is None:
                for candidate in candidates:
                    done(attempt(self.task, candidate))
            else:
                with connect(scheduler) as client:
                    on_workers(client, self.task, candidates, done)
        trials = {
            each.number: Trial(
                each.number, values_at(space, each.point), each.score, each.seconds, each.error
            )
            for each in sorted(journal.entries, key=lambda each: each.number)
        }
        best = min(journal.entries, key=lambda each: each.rank)
        return Tuning(journal.metric, list(trials.values()), trials[best.number])

    def _try_defaults(self) -> Entry:
        """An error here is the caller's to see. This is also the trial that runs the encoder."""
        started, model = time.perf_counter(), clone(self.estimator)
        score = fit_and_score(self.task, model)
        self.journal.metric, self.journal.anchors = score.metric, anchors_of(model)
        return Entry(0, {}, time.perf_counter() - started, score.value, score.loss)

    def _candidates(self, space: Space, budget: _Budget) -> Iterator[Candidate]:
        entries = self.journal.entries
        numbers = itertools.count(max(entry.number for entry in entries) + 1)
        for count, number in zip(itertools.count(len(entries)), numbers):
            if count >= budget.trials or self.journal.seconds >= budget.seconds:
                return
            history = [(entry.point, entry.rank[0]) for entry in entries]
            point = propose(space, history, self.journal.seed, number)
            yield Candidate(number, point, configured(self.estimator, values_at(space, point), self.given))


def _options(**options: Any) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    if "validation_data" in given:
        if "groups" in given:
            raise EchowellError("give validation_data or groups, not both")
        if not (isinstance(pair := given["validation_data"], tuple | list) and len(pair) == 2):
            raise checks.refuse("validation_data", pair, "a pair (X, y)")
        given["validation_data"] = tuple(list(each) if isinstance(each, Iterator) else each for each in pair)
    return given

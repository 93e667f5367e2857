"""`echowell.tune`: the search, and its trials, which run here or on Dask's workers."""

import itertools
import math
import os
import pickle
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from operator import add
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from echowell import checks
from echowell.core.estimator import Estimator
from echowell.core.saving import kind_of
from echowell.core.series_input import ARE_CODES_SETTLED, labelled_series
from echowell.data.history import History
from echowell.data.reader import is_path, is_rows, read
from echowell.data.schema import Schema
from echowell.errors import EchowellError, EchowellWarning
from echowell.forecast.estimator import Forecaster
from echowell.runtime import holding, progress
from echowell.runtime.cluster import connect, large_graphs, own_core
from echowell.signals.anomalies.estimator import AnomalyDetector
from echowell.signals.labels.estimator import ESNClassifier
from echowell.signals.regression.estimator import ESNRegressor
from echowell.text.batch import groups_of_copies
from echowell.text.classifier import TextClassifier
from echowell.text.embeddings import cache
from echowell.text.estimator import TextRegressor
from echowell.text.inputs import is_files, labelled_table, open_batches
from echowell.tuning.journal import Entry, Journal
from echowell.tuning.proposals import Options, Point, Space, propose, require_optuna, values_at
from echowell.tuning.space import anchors_of, configured, given_space, open_space
from echowell.tuning.validation import RowTask, Score, Scoring, StretchTask, accepted

Tuned = TypeVar("Tuned", bound=Estimator[Any])
Task = RowTask | StretchTask
Candidate = tuple[int, Point, Any]
"""A trial's number, its point in the space, and its unfitted estimator."""


@dataclass(frozen=True)
class Trial:
    number: int
    settings: dict[str, Any]
    """The settings that differ from the estimator's own. Trial 0 has none."""
    score: float | None
    """On the validation data; None if the trial failed with `error`."""
    seconds: float
    error: str | None


@dataclass(frozen=True)
class Tuning:
    metric: str
    """"accuracy", "micro_f1" or the name of the `scoring`, the higher the better; or "nrmse", the lower."""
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
    scoring: str | Callable[..., float] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
) -> Tuned:
    """Search the settings left at "auto", and return a copy of the estimator fitted with the best.

    The copy's `tuning_` has the `metric`, all `trials` and the `best`. Trial 0 is the estimator as given.

    Args:
        X, y: Inputs and their answers, in memory. For a `Forecaster`, the series and its inputs, if any.
            `X` alone may be a `Path` or a `Data`, and then so may `validation_data`.
        trials: How many to run in all, or None to go on until `seconds` have passed.
        seconds: No trial starts after this much searching.
        validation_data: A pair like `X, y` to score on, which is never trained on; for a `Forecaster`,
            the steps that follow. Without it a fifth is held out, and rejoins for the final fit.
        groups: One value for each row, or for each of many series. A group is held out whole.
        sample_weight: One for each row, for training and for held-out rows.
        space: Further settings to search, or other ranges: `{"reservoir__units": (100, 2000)}`. A tuple
            is a range, and a list holds the values to choose from.
        scoring: What to maximise, as in scikit-learn: a name such as "f1_macro", or `scorer(model, X, y)`.
        checkpoint: A file that keeps each trial. The same call resumes from it, within the same budget.
        scheduler: The address of a Dask scheduler whose workers run the trials.
    """
    if not isinstance(estimator, Estimator):
        raise checks.refuse("estimator", estimator, "one of echowell's, such as TextClassifier()")
    if isinstance(estimator, ESNClassifier | AnomalyDetector):
        raise EchowellError(
            f"tune does not take an {type(estimator).__name__}, whose fit already chooses its settings"
        )
    if trials is None and seconds is None:
        raise EchowellError("the search would never end: give trials or seconds")
    most_trials = math.inf if trials is None else checks.whole("trials", trials)
    most_seconds = math.inf if seconds is None else checks.number("seconds", seconds, above=True)
    table, (X, y), schema = _table(estimator, X, y)
    if schema and validation_data is not None:
        pair = (
            (validation_data, None)
            if is_path(validation_data) or is_rows(validation_data)
            else validation_data
        )
        validation_data = _table(estimator, *_pair(pair), schema)[1]
    options = _options(validation_data=validation_data, groups=groups, sample_weight=sample_weight)
    given, scorer = given_space(estimator, space), None if scoring is None else Scoring.of(scoring)
    require_optuna()
    X, y = _in_memory(X, y)
    searched = given if scorer is None else {**given, "scoring": Options([scorer.name])}
    seed = checks.seed(estimator.random_state)
    journal = Journal.open(checkpoint, [X, y, options], estimator, searched, seed)
    # Trials differ in their settings alone, and the final model has the weights that were scored.
    estimator = clone(estimator).set_params(random_state=journal.seed)
    if isinstance(estimator, Forecaster):
        checks.whole("horizon", estimator.horizon)
    kind = StretchTask if isinstance(estimator, ESNRegressor | Forecaster) else RowTask
    task = kind.split(estimator, X, y, _with_near_copies(estimator, X, y, options), journal.seed)
    task = replace(task, scoring=scorer)

    with ExitStack() as stack:
        if scheduler is not None:
            with connect(scheduler):  # Fail now, and not after the first trial.
                pass
        if isinstance(estimator, TextClassifier | TextRegressor) and cache.current() is None:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="echowell-"))
            stack.enter_context(cache.embedding_cache(folder))
        search = _Search(estimator, task, given, journal, checkpoint, most_trials, most_seconds)
        tuning = search.run(scheduler)
        model: Tuned = configured(estimator, tuning.best.settings, given)
        model.fit(*(table or (X, y)), **accepted(model, options))
    model.tuning_ = tuning
    return model


@dataclass
class _Search:
    estimator: Any
    task: Task
    given: Space
    journal: Journal
    checkpoint: str | os.PathLike[str] | None
    most_trials: float
    most_seconds: float

    def run(self, scheduler: str | None) -> Tuning:
        journal = self.journal
        started, shown = time.perf_counter() - journal.seconds, 0.0
        with progress.stage("Tuning", 1) as advance:

            def done(entry: Entry) -> None:
                nonlocal shown
                journal.entries.append(entry)
                journal.seconds = time.perf_counter() - started
                journal.save(self.checkpoint)
                spent = max(len(journal.entries) / self.most_trials, journal.seconds / self.most_seconds)
                advance(min(1, spent) - shown)
                shown = min(1, spent)

            if not journal.entries:
                done(self._try_defaults())
            space = open_space(self.estimator, journal.anchors, self.given)
            candidates = self._candidates(space)
            if scheduler is None:
                for candidate in candidates:
                    done(attempt(self.task, candidate))
            else:
                with connect(scheduler) as client:
                    on_workers(client, self.task, candidates, done)

        def trial(entry: Entry) -> Trial:
            return Trial(entry.number, values_at(space, entry.point), entry.score, entry.seconds, entry.error)

        trials = {each.number: trial(each) for each in sorted(journal.entries, key=lambda each: each.number)}
        best = min(journal.entries, key=lambda each: each.rank)
        return Tuning(journal.metric, list(trials.values()), trials[best.number])

    def _try_defaults(self) -> Entry:
        """Run trial 0, which also fills the encoder's cache. An error here goes to the caller."""
        started, model = time.perf_counter(), clone(self.estimator)
        score = fit_and_score(self.task, model)
        self.journal.metric, self.journal.anchors = score.metric, anchors_of(model)
        return Entry(0, {}, time.perf_counter() - started, score.value, score.loss)

    def _candidates(self, space: Space) -> Iterator[Candidate]:
        entries = self.journal.entries
        numbers = itertools.count(max(entry.number for entry in entries) + 1)
        for count, number in zip(itertools.count(len(entries)), numbers):
            if count >= self.most_trials or self.journal.seconds >= self.most_seconds:
                return
            history = [(entry.point, entry.rank[0]) for entry in entries]
            point = propose(space, history, self.journal.seed, number)
            yield number, point, configured(self.estimator, values_at(space, point), self.given)


def _table(estimator: Any, X: Any, y: Any, schema: Schema | None = None) -> tuple[Any, Any, Schema | None]:
    """What the final `fit` takes, the pair that the trials take, and the schema if `X` is a table."""
    own = schema or Schema(kind_of(estimator))
    if isinstance(estimator, Forecaster):
        if y is not None or not (is_path(X) or isinstance(X, History) or (schema and is_rows(X))):
            return None, (X, y), None
        values = (history := read(X, own)).values
        # In a panel's frame, a column named y would be taken for the only one.
        return [history], (values.set_axis(range(values.shape[1]), axis=1), history.inputs), history.schema
    if own.reads_texts:
        if not ((table := labelled_table(X, y, own)) or is_files(X)):
            return None, (X, y), None
        texts, labels = (table := table or read(X, own, labelled=False)).stored().joined(announce=False)
        return [table, y], (texts, labels if y is None else y), table.schema
    X = read(X, own, labelled=y is None).stored() if is_path(X) else X
    series, labels, found = labelled_series(X, y, own, announce=False)
    return found and [X, y], ([*map(np.asarray, series)] if found else X, labels), found


def _with_near_copies(estimator: Any, X: Any, y: Any, options: dict[str, Any]) -> dict[str, Any]:
    """With groups that keep replies and forwards on the side of their originals, as `fit` does."""
    is_settled = y is None or options.keys() & {"groups", "validation_data"}
    if is_settled or not isinstance(estimator, TextClassifier | TextRegressor):
        return options
    if groups_of_copies(batches := open_batches(X, y)) is None:
        return options
    groups = batches.total(lambda own: own.copies.tolist(), add)
    return options | {"groups": groups}


def _in_memory(X: Any, y: Any) -> tuple[Any, ...]:
    """Training or validation data, in a form that every trial can read again."""
    return tuple(list(each) if isinstance(each, Iterator) else each for each in (X, y))


def _pair(validation: Any) -> tuple[Any, Any]:
    if not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise checks.refuse("validation_data", validation, "a pair (X, y)")
    return validation[0], validation[1]


def _options(**options: Any) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    if "validation_data" in given:
        if "groups" in given:
            raise EchowellError("give validation_data or groups, not both")
        given["validation_data"] = _in_memory(*_pair(given["validation_data"]))
    return given


def fit_and_score(task: Task, model: Any) -> Score:
    # The final fit gives the warnings that matter, once, and `_table` has checked the codes for missing.
    with warnings.catch_warnings(action="ignore", category=EchowellWarning), holding(ARE_CODES_SETTLED, True):
        score = task.score(task.fit(model))
    if not math.isfinite(score.loss):
        raise EchowellError("the validation error overflowed: scale the data down")
    return score


def attempt(task: Task, candidate: Candidate) -> Entry:
    """Run a trial. If the model cannot be fitted, as when its states blow up, the entry has the error."""
    (number, point, model), started = candidate, time.perf_counter()
    try:
        score = fit_and_score(task, model)
    except EchowellError as error:
        return Entry(number, point, time.perf_counter() - started, error=str(error))
    return Entry(number, point, time.perf_counter() - started, score.value, score.loss)


def on_workers(
    client: Any, task: Task, candidates: Iterator[Candidate], done: Callable[[Entry], None]
) -> None:
    """Run one trial on each worker. A new trial is proposed only when a result is in, to learn from it."""
    from distributed import as_completed

    with large_graphs():
        sent = client.submit(pickle.loads, pickle.dumps(task), pure=False)
    kept, own_cache = cache.current(), f"embeddings-{sent.key}"

    def submit(count: int) -> list[Any]:
        return [
            client.submit(_attempt_there, sent, candidate, kept, own_cache, pure=False)
            for candidate in itertools.islice(candidates, count)
        ]

    running = as_completed(submit(max(1, len(client.nthreads()))))
    try:
        for future in running:
            done(future.result())
            running.update(submit(1))
    finally:
        client.cancel(list(running.futures))
        if kept is not None:
            client.run(_remove, own_cache, on_error="ignore")


def _attempt_there(task: Task, candidate: Candidate, kept: cache.Cache | None, own_cache: str) -> Entry:
    from distributed import get_worker

    if kept is not None and not kept.path.parent.is_dir():  # This worker does not see the caller's disk.
        kept = replace(kept, path=Path(get_worker().local_directory, own_cache, kept.path.name))
        kept.path.parent.mkdir(exist_ok=True)
    with cache.using(kept), own_core():
        return attempt(task, candidate)


def _remove(own_cache: str, dask_worker: Any) -> None:
    shutil.rmtree(Path(dask_worker.local_directory, own_cache), ignore_errors=True)

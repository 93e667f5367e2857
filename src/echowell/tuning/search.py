"""`echowell.tune`: the search, the journal that it resumes from, and its trials, here or on a cluster."""

import json
import math
import pickle
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from echowell import checks
from echowell.core.estimator import Estimator
from echowell.core.fingerprint import fingerprint, other_settings, setting_digests
from echowell.core.saving import kind_of
from echowell.core.series_input import ARE_CODES_SETTLED, labelled_series
from echowell.data.history import History
from echowell.data.reader import is_path, is_rows, read
from echowell.data.schema import Schema
from echowell.errors import EchowellError, EchowellWarning
from echowell.forecast.estimator import Forecaster
from echowell.modelfile import AnyPath
from echowell.runtime import holding, progress
from echowell.runtime.cluster import as_finished, connect, large_graphs, own_core
from echowell.runtime.files import check_writable, write_atomically
from echowell.signals.anomalies.estimator import AnomalyDetector
from echowell.signals.labels.estimator import ESNClassifier
from echowell.signals.regression.estimator import ESNRegressor
from echowell.text.classifier import TextClassifier
from echowell.text.embeddings import cache
from echowell.text.estimator import TextRegressor
from echowell.text.inputs import is_files, labelled_table
from echowell.tuning import spaces
from echowell.tuning.validation import RowTask, Score, Scoring, StretchTask, accepted, as_scoring

# The first format of a journal had one digest for all the settings.
FIRST_FORMAT, FORMAT = "echowell search 1", "echowell search 2"

Tuned = TypeVar("Tuned", bound=Estimator[Any])
Judge = Callable[[Any], Score]
"""Fits an estimator, and scores it on the held-out data."""
Candidate = tuple[int, spaces.Point, Any]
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
    """The name of the `scoring`, or "accuracy", "micro_f1" or "nrmse". Only for "nrmse" is lower better."""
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
    checkpoint: AnyPath | None = None,
    scheduler: str | None = None,
) -> Tuned:
    """Search the settings left at "auto", and return a copy of the estimator fitted with the best.

    The copy's `tuning_` has the `metric`, all `trials` and the `best`. Trial 0 is the estimator as given.

    Args:
        X, y: Inputs and their answers, in memory. For a `Forecaster`, the series and its inputs, if any.
            Or give a `Path` or a `Data` as `X`, with no `y`. Then `validation_data` may be a file too.
        trials: How many to run in all, or None to go on until `seconds` have passed.
        seconds: No trial starts after this much searching.
        validation_data: A pair like `X, y` to score on, which is never trained on; for a `Forecaster`,
            the steps that follow. By default a fifth of `X` is held out until the final fit.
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
        raise EchowellError(f"tune does not take an {type(estimator).__name__}: its fit chooses the settings")
    if trials is None and seconds is None:
        raise EchowellError("the search would never end: give trials or seconds")
    most_trials = math.inf if trials is None else checks.whole("trials", trials)
    most_seconds = math.inf if seconds is None else checks.number("seconds", seconds, above=True)
    table, (X, y), schema = _table(estimator, X, y)
    options = {"validation_data": validation_data, "groups": groups, "sample_weight": sample_weight}
    options = {name: value for name, value in options.items() if value is not None}
    if validation_data is not None:
        if groups is not None:
            raise EchowellError("give validation_data or groups, not both")
        options["validation_data"] = _validation_pair(estimator, validation_data, schema)
    given, scorer = spaces.given_space(estimator, space), None if scoring is None else as_scoring(scoring)
    spaces.require_optuna()
    X, y = _in_memory(X, y)
    searched = given if scorer is None else {**given, "scoring": spaces.Options(scorer[:1])}
    journal = Journal.open(checkpoint, [X, y, options], estimator, searched)
    # Trials differ in their settings alone, and the final model has the weights that were scored.
    estimator = clone(estimator).set_params(random_state=journal.seed)
    kind = StretchTask if isinstance(estimator, ESNRegressor | Forecaster) else RowTask
    task = kind(estimator, X, y, options, journal.seed)
    search = _Search(estimator, given, journal, partial(_scored, task, scorer), most_trials, most_seconds)
    if scheduler is not None:
        with connect(scheduler):  # Fail now, and not after the first trial.
            pass

    with ExitStack() as stack:
        if isinstance(estimator, TextClassifier | TextRegressor) and cache.CURRENT.get() is None:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="echowell-"))
            stack.enter_context(cache.embedding_cache(folder))
        tuning = search.run(checkpoint, scheduler)
        model: Tuned = spaces.configured(estimator, tuning.best.settings, given)
        model.fit(*(table or (X, y)), **accepted(model, options))
    model.tuning_ = tuning
    return model


@dataclass(frozen=True)
class Entry:
    number: int
    point: spaces.Point
    """Empty for the defaults."""
    seconds: float
    score: float | None = None
    loss: float | None = None
    error: str | None = None

    @property
    def rank(self) -> tuple[float, int]:
        return math.inf if self.loss is None else self.loss, self.number


@dataclass
class Journal:
    """The trials so far, kept in a JSON file so that a search can resume."""

    data: str
    settings: dict[str, str]
    seed: int
    metric: str = ""
    seconds: float = 0.0
    anchors: dict[str, float] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)

    @classmethod
    def open(cls, path: AnyPath | None, data: list[Any], estimator: Any, space: spaces.Space) -> Self:
        """The journal at `path`, or a new one if there is none. Raises if it is of another search."""
        seed = checks.seed(estimator.random_state)
        if path is None:
            return cls("", {}, seed)
        check_writable(path)
        others = {"estimator": type(estimator).__name__, "space": space}
        new = cls(fingerprint(data), setting_digests(estimator, others), seed)
        if not Path(path).exists():
            return new
        try:
            fields = json.loads(Path(path).read_bytes())
            if (version := fields.pop("format")) == FIRST_FORMAT:
                if fields["settings"] == fingerprint([estimator, space]):
                    fields["settings"] = new.settings
                if any(fields["data"] == fingerprint(_as_arrays(data, fills)) for fills in (True, False)):
                    fields["data"] = new.data
            elif version != FORMAT:
                raise ValueError
            old = cls(**fields | {"entries": [Entry(**entry) for entry in fields["entries"]]})
            other = "data" if old.data != new.data else other_settings(old.settings, new.settings, estimator)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise EchowellError(f"{path} is not the checkpoint of a search: choose another name") from None
        if other:
            raise EchowellError(f"{path} holds a search with other {other}: repeat it, or give another name")
        return old


def _as_arrays(data: Any, fills: bool) -> Any:
    """Frames as `echowell tune` gave them to the first format: numbers, with one series' gaps filled."""
    if isinstance(data, pd.DataFrame):
        numbers = data.select_dtypes("number").astype(float)
        return numbers.interpolate(limit_direction="both") if fills and numbers.size else numbers
    if isinstance(data, dict):
        return {name: _as_arrays(value, fills) for name, value in data.items()}
    return [_as_arrays(item, fills) for item in data] if isinstance(data, list | tuple) else data


@dataclass
class _Search:
    estimator: Any
    given: spaces.Space
    journal: Journal
    judge: Judge
    most_trials: float
    most_seconds: float

    def run(self, checkpoint: AnyPath | None, scheduler: str | None) -> Tuning:
        journal = self.journal
        started, shown = time.perf_counter() - journal.seconds, 0.0
        with progress.stage("Tuning", 1) as advance:
            for entry in self._new_entries(scheduler):
                journal.entries.append(entry)
                journal.seconds = time.perf_counter() - started
                if checkpoint is not None:
                    fields = {"format": FORMAT} | asdict(journal)
                    write_atomically(checkpoint, json.dumps(fields, indent=1).encode())
                spent = max(len(journal.entries) / self.most_trials, journal.seconds / self.most_seconds)
                advance(spent - shown)
                shown = spent
        space = spaces.open_space(self.estimator, journal.anchors, self.given)
        trials = {}
        for entry in sorted(journal.entries, key=lambda each: each.number):
            settings = spaces.values_at(space, entry.point)
            trials[entry.number] = Trial(entry.number, settings, entry.score, entry.seconds, entry.error)
        best = min(journal.entries, key=lambda each: each.rank)
        return Tuning(journal.metric, list(trials.values()), trials[best.number])

    def _new_entries(self, scheduler: str | None) -> Iterator[Entry]:
        if not self.journal.entries:  # Trial 0 fills the encoder's cache. An error in it goes to the caller.
            started, model = time.perf_counter(), clone(self.estimator)
            score = self.judge(model)
            self.journal.metric, self.journal.anchors = score.metric, spaces.anchors_of(model)
            yield Entry(0, {}, time.perf_counter() - started, score.value, score.loss)
        if scheduler is None:
            yield from (attempt(candidate, self.judge) for candidate in self._candidates())
        else:
            yield from _on_workers(scheduler, self._candidates(), self.judge)

    def _candidates(self) -> Iterator[Candidate]:
        """Each is proposed only when it is asked for, to learn from the trials that have ended by then."""
        journal, space = self.journal, spaces.open_space(self.estimator, self.journal.anchors, self.given)
        number = max(entry.number for entry in journal.entries) + 1
        end = number + self.most_trials - len(journal.entries)
        while number < end and journal.seconds < self.most_seconds:
            history = [(entry.point, entry.rank[0]) for entry in journal.entries]
            point = spaces.propose(space, history, journal.seed, number)
            yield number, point, spaces.configured(self.estimator, spaces.values_at(space, point), self.given)
            number += 1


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


def _in_memory(X: Any, y: Any) -> tuple[Any, ...]:
    """Training or validation data, in a form that every trial can read again."""
    return tuple(list(each) if isinstance(each, Iterator) else each for each in (X, y))


def _validation_pair(estimator: Any, given: Any, schema: Schema | None) -> tuple[Any, ...]:
    if schema and (is_path(given) or is_rows(given)):
        given = given, None
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise checks.refuse("validation_data", given, "a pair (X, y)")
    X, y = _table(estimator, given[0], given[1], schema)[1] if schema else given
    return _in_memory(X, y)


def _scored(task: RowTask | StretchTask, scoring: Scoring | None, model: Any) -> Score:
    # The final fit gives the warnings that matter, once, and `_table` has checked the codes for missing.
    with warnings.catch_warnings(action="ignore", category=EchowellWarning), holding(ARE_CODES_SETTLED, True):
        return task.run(model, scoring)


def attempt(candidate: Candidate, judge: Judge) -> Entry:
    """Run a trial. If the model cannot be fitted, as when its states blow up, the entry has the error."""
    (number, point, model), started = candidate, time.perf_counter()
    try:
        score = judge(model)
    except EchowellError as error:
        return Entry(number, point, time.perf_counter() - started, error=str(error))
    return Entry(number, point, time.perf_counter() - started, score.value, score.loss)


def _on_workers(scheduler: str, candidates: Iterator[Candidate], judge: Judge) -> Iterator[Entry]:
    with connect(scheduler) as client:
        with large_graphs():
            sent = client.submit(pickle.loads, pickle.dumps(judge), pure=False)
        yield from as_finished(client, _attempt_there, candidates, sent, cache.CURRENT.get())


def _attempt_there(candidate: Candidate, judge: Judge, kept: cache.Cache | None) -> Entry:
    from distributed import get_worker

    # A worker that does not see the caller's disk uses its own folder, which Dask deletes when it closes.
    if kept is not None and not kept.path.parent.is_dir():
        kept = replace(kept, path=Path(get_worker().local_directory, kept.path.name))
    with holding(cache.CURRENT, kept), own_core():
        return attempt(candidate, judge)

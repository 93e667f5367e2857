"""The passes of a fit, which are the same in memory, from disk and on a cluster."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from echowell import checks, devices, distributed, limits, progress
from echowell.arrays import Array
from echowell.errors import EchowellError, EchowellWarning
from echowell.estimators.base import given_ridge
from echowell.estimators.labels import as_classes, check_class_count
from echowell.estimators.text import ngram_fitting
from echowell.estimators.text.census import Census, weighted
from echowell.estimators.text.checkpoint import Checkpoint, Progress
from echowell.estimators.text.features import TextFeatures, characters, pooling_of
from echowell.estimators.text.model import TextModel
from echowell.estimators.text.presets import MULTILINGUAL, preset_of
from echowell.estimators.text.rows import Rows, hashes
from echowell.estimators.text.solving import Evidence, solve
from echowell.estimators.text.summary import Sample, Summary
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.reservoir.stack import planned_units
from echowell.shards import Shards

VALIDATION_ROWS = 5000


def _ignore(_: float) -> None:
    pass


@dataclass(frozen=True)
class Reader:
    """Turns a shard into summaries: one, or with groups a second of those that are held out."""

    features: TextFeatures
    classes: Array
    class_weights: dict[Any, float]
    ngrams: bool
    counted: bool
    tiny_ridge: bool
    last_held_group: int | None
    device: Any

    def summaries(self, advance: Callable[[float], None], rows: Rows) -> tuple[Summary, ...]:
        with devices.using(self.device):
            return reduce(
                _plus, (self._of_part(advance, weighted(part, self.class_weights)) for part in rows.split())
            )

    def ngram_shard(self, mean_weight: float, rows: Rows) -> ngram_fitting.Shard:
        counted = weighted(rows, self.class_weights)
        return ngram_fitting.shard_of(counted, self.classes, self.features.max_tokens, mean_weight)

    def validation(self, shards: Shards[Rows]) -> Sample:
        rows = weighted(shards.total(_first_by_hash, _first_of_both), self.class_weights)
        if not rows.targets(self.classes).nnz:
            raise EchowellError("validation_data has no row with one of the training labels")
        with progress.stage(
            f"Reading {len(rows.texts):,} validation texts", characters(rows.texts)
        ) as advance:
            return Sample.of(rows, self.classes, self.features, self.ngrams, advance, noisy=False)

    def _of_part(self, advance: Callable[[float], None], rows: Rows) -> tuple[Summary, ...]:
        sides = [rows]
        if self.last_held_group is not None:
            is_held = np.zeros(0, bool) if rows.groups is None else rows.groups <= self.last_held_group
            sides = [rows.select(np.flatnonzero(~is_held)), rows.select(np.flatnonzero(is_held))]
        samples = (
            (len(side.texts), Sample.of(side, self.classes, self.features, self.ngrams, advance, noisy=True))
            for side in sides
        )
        return tuple(Summary.of(*each, counted=self.counted, tiny_ridge=self.tiny_ridge) for each in samples)


@dataclass(frozen=True)
class Job:
    """A classifier's settings, and what one call gave it."""

    settings: Any
    shards: Shards[Rows]
    indicator_width: int | None
    updatable: bool
    validation: Shards[Rows] | None = None
    checkpoint: Any = None
    features: TextFeatures | None = None
    """Those of another model, to use instead of drawing new ones."""
    earlier: TextModel | None = None
    """The model that is being updated."""
    expected_labels: tuple[Any, ...] = ()


def train(job: Job) -> TextModel:
    settings, earlier, ridge = job.settings, job.earlier, given_ridge(job.settings.ridge)
    ngrams = checks.is_auto(settings.ngrams) or checks.flag("ngrams", settings.ngrams)
    tiny_ridge = accumulator_for(ridge) is QRAccumulator
    if earlier and earlier.summary:
        ngrams, tiny_ridge = earlier.summary.counts is not None, earlier.summary.tiny_ridge
    if job.updatable and isinstance(settings.class_weight, str):
        raise checks.refuse(
            "class_weight", settings.class_weight, "a dictionary for an updatable model, whose counts change"
        )

    census = job.shards.total(Census.of, Census.plus)
    classes, labelling = _classes(job, census)
    class_weights = census.class_weights(settings.class_weight, classes)
    if job.validation is not None and len(census.groups):
        raise EchowellError("give validation_data or groups, not both")
    last_held_group = census.last_held_group()
    checkpoint = None if job.checkpoint is None else Checkpoint(job.checkpoint, census.digest, _identity(job))
    start = (checkpoint and checkpoint.read()) or Progress(_features(job, census, len(classes)))
    reader = Reader(
        start.features,
        classes,
        class_weights,
        ngrams,
        ngrams and job.updatable,
        tiny_ridge,
        last_held_group,
        settings.device,
    )
    validation = None if job.validation is None else reader.validation(job.validation)
    summary, *held = _read(job.shards, reader, census, start, checkpoint)
    if not all(len(each.sample) for each in (summary, *held)):
        raise EchowellError(
            "sample_weight and class_weight leave no row to learn from, or no group to hold out"
        )

    if earlier and earlier.summary:
        columns = np.searchsorted(classes, earlier.readout.classes)
        summary = earlier.summary.widened(columns, len(classes)).plus(summary)
        validation = earlier.validation and earlier.validation.widened(columns, len(classes))
    evidence = Evidence(
        summary, validation, (held[0], last_held_group) if last_held_group is not None else None
    )
    if ngrams and not job.updatable:
        mean_weight = sum(each.weight for each in (summary, *held)) / sum(
            each.rows for each in (summary, *held)
        )
        evidence = evidence._replace(
            ngram_shards=lambda: job.shards.threaded().map(partial(reader.ngram_shard, mean_weight))
        )
    model = solve(reader.features, classes, labelling, ridge, evidence)
    if checkpoint:
        checkpoint.delete()
    return model if job.updatable else replace(model, summary=None, validation=None)


def _classes(job: Job, census: Census) -> tuple[Array, str]:
    if not census.rows:
        raise EchowellError("texts is empty: give examples of at least two classes")
    labelling = "indicator" if job.indicator_width else "sets" if census.multilabel else "single"
    labels = [*(range(job.indicator_width) if job.indicator_width else census.labels), *job.expected_labels]
    rows = census.rows
    if job.earlier and job.earlier.summary:
        if labelling != "single" and job.earlier.labelling == "single":
            raise EchowellError(
                "the model was fitted on one label for each text, and cannot learn sets: fit anew"
            )
        labelling, rows = job.earlier.labelling, rows + job.earlier.summary.rows
        labels = [*job.earlier.readout.classes.tolist(), *labels]
    if not labels:
        raise EchowellError("every set of labels is empty: give some texts a label")
    classes = as_classes(labels)
    # A shard may hold a single class, and the rest may come later.
    check_class_count(classes, rows, single_label=labelling == "single", complete=not job.updatable)
    return classes, labelling


def _features(job: Job, census: Census, classes: int) -> TextFeatures:
    settings, features = job.settings, job.earlier.features if job.earlier else job.features
    if features is None:
        directions = 1 + checks.flag("bidirectional", settings.bidirectional)
        units = planned_units(settings.reservoir, preset_of(settings).units // directions)
        limits.require_readout_memory(census.rows, units * directions * len(pooling_of(settings)), classes)
        features = TextFeatures.draw(settings, census.sample)
    if (unknown := features.embedding.unknown_share(census.sample)) > 0.5:
        warnings.warn(
            f"{unknown:.0%} of the words are unknown to the embedding {features.embedding.name}. For another "
            f"language, set embedding to {MULTILINGUAL} or to 'hash'",
            EchowellWarning,
            stacklevel=5,
        )
    return features


def _identity(job: Job) -> list[Any]:
    """The settings that a checkpoint depends on."""
    settings = job.settings.get_params(deep=False) | {"device": None, "updatable": job.updatable}
    earlier = job.earlier and (job.earlier.features, job.earlier.readout.classes)
    return [*settings.items(), job.features, earlier]


def _read(
    shards: Shards[Rows], reader: Reader, census: Census, done: Progress, checkpoint: Checkpoint | None
) -> tuple[Summary, ...]:
    with progress.stage(f"Reading {census.rows:,} texts", census.characters) as advance:
        advance(census.characters * sum(each.rows for each in done.summaries) / census.rows)
        for count, wave in distributed.waves(shards, done.shards):
            new = wave.total(partial(reader.summaries, advance if wave.is_local else _ignore), _plus)
            if not wave.is_local:
                advance(census.characters * sum(each.rows for each in new) / census.rows)
            done = Progress(
                done.features, done.shards + count, _plus(done.summaries, new) if done.shards else new
            )
            del new
            if checkpoint:
                checkpoint.offer(done)
    return done.summaries


def _plus(first: tuple[Summary, ...], second: tuple[Summary, ...]) -> tuple[Summary, ...]:
    return tuple(map(Summary.plus, first, second))


def _first_by_hash(rows: Rows) -> Rows:
    return rows.select(np.argsort(hashes(rows.texts), kind="stable")[:VALIDATION_ROWS])


def _first_of_both(first: Rows, second: Rows) -> Rows:
    weights = np.append(first.weights, second.weights)
    return _first_by_hash(Rows(first.texts + second.texts, first.labels + second.labels, weights, None))

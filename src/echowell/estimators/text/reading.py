"""The slow pass of a fit, which runs every text through the embedding and the reservoir."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from echowell.arrays import Array
from echowell.errors import EchowellError
from echowell.estimators.text import ngram_fitting
from echowell.estimators.text.checkpoint import Checkpoint, Progress
from echowell.estimators.text.first_pass import Census, weighted
from echowell.estimators.text.text_batch import Rows, each
from echowell.estimators.text.text_features import TextFeatures, characters
from echowell.estimators.text.text_statistics import Sample, Summary
from echowell.runtime import cluster, devices, progress
from echowell.runtime.shards import Shards

VALIDATION_ROWS = 5000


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
        counted, by_group = weighted(rows, self.class_weights), self.last_held_group is not None
        return ngram_fitting.shard_of(counted, self.classes, self.features.max_tokens, mean_weight, by_group)

    def validation(self, shards: Shards[Rows], updatable: bool) -> Sample:
        rows = weighted(shards.total(_first_by_hash, _first_of_both), self.class_weights)
        if updatable:  # Should its label come later, a row would count as wrong for ever.
            known = set(self.classes)
            rows = rows.select(row for row, own in enumerate(rows.labels) if known.issuperset(each(own)))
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
        return tuple(Summary.of(*side, counted=self.counted, tiny_ridge=self.tiny_ridge) for side in samples)


def read(
    shards: Shards[Rows], reader: Reader, census: Census, done: Progress, checkpoint: Checkpoint | None
) -> tuple[Summary, ...]:
    with progress.stage(f"Reading {census.rows:,} texts", census.characters) as advance:
        advance(census.characters * sum(own.rows for own in done.summaries) / census.rows)
        for count, wave in cluster.waves(shards, done.shards):
            new = wave.total(partial(reader.summaries, advance if wave.is_local else lambda _: None), _plus)
            if not wave.is_local:
                advance(census.characters * sum(own.rows for own in new) / census.rows)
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
    return rows.select(np.argsort(rows.keys, kind="stable")[:VALIDATION_ROWS])


def _first_of_both(first: Rows, second: Rows) -> Rows:
    weights = np.append(first.weights, second.weights)
    return _first_by_hash(Rows(first.texts + second.texts, first.labels + second.labels, weights, None))

"""The slow pass of a fit, which runs every text through the embedding and the reservoir."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from echowell.arrays import NONE, Array, Floats, Integers
from echowell.core.targets import ScoreRange, each_label, targets_of
from echowell.errors import EchowellError
from echowell.modelfile.parts import SavedCheckpoint
from echowell.readout.row_summary import Sample, Summary
from echowell.runtime import cluster, devices, progress
from echowell.runtime.shards import Shards
from echowell.text.batch import Counts, TextBatch
from echowell.text.checkpoint import Checkpoint
from echowell.text.embeddings import ngrams
from echowell.text.features import TextFeatures, characters
from echowell.text.ngram_fitting import FEW_NGRAMS, Shard

VALIDATION_ROWS = 5000

Advance = Callable[[float], None]
Summaries = tuple[Summary, ...]
"""The summary of the training rows and, if there are groups, the summary of the held-out groups."""


@dataclass(frozen=True)
class Summariser:
    """All that a worker needs to turn a batch into summaries."""

    features: TextFeatures
    coding: Array | ScoreRange
    """The classes, or the range of the scores."""
    class_weights: dict[Any, float]
    ngrams: bool
    counted: bool
    """Whether the summaries also count each class's n-grams, as an updatable model needs."""
    tiny_ridge: bool
    last_held_group: int | None
    device: str
    whole: bool = False

    def summarise(
        self,
        batches: Shards[TextBatch],
        counts: Counts,
        done: SavedCheckpoint | None,
        checkpoint: Checkpoint | None,
    ) -> Summaries:
        """The summaries of all the batches, going on from what is `done`."""
        shards, total = (done.shards, done.summaries) if done else (0, ())
        with progress.stage(f"Reading {counts.rows:,} texts", counts.characters) as advance:
            advance(counts.characters * sum(each.rows for each in total) / counts.rows)
            for count, wave in cluster.waves(batches, shards):
                is_remote = isinstance(wave, cluster.OnCluster)
                new = wave.total(partial(self.of_batch, (lambda _: None) if is_remote else advance), _plus)
                if is_remote:
                    advance(counts.characters * sum(each.rows for each in new) / counts.rows)
                shards, total = shards + count, _plus(total, new) if total else new
                del new
                if checkpoint:
                    checkpoint.offer(counts.digest, self.features, shards, total)
        if not all(len(each.sample) for each in total):
            raise EchowellError(
                "sample_weight and class_weight leave no row to learn from, or no group to hold out"
            )
        return total

    def of_batch(self, advance: Advance, batch: TextBatch) -> Summaries:
        with devices.using(self.device):
            parts = (part.weighted(self.class_weights) for part in batch.split())
            return reduce(_plus, (self._of_part(advance, part) for part in parts))

    def ngram_shard(self, mean_weight: float, by_group: bool, batch: TextBatch) -> Shard:
        """The batch with its n-grams in place of its texts."""
        batch = batch.weighted(self.class_weights)
        grams = vstack([self.features.ngrams(part.texts) for part in batch.split()], "csr")
        keys = batch.groups if by_group and batch.groups is not None else batch.keys
        weights = (batch.weights / mean_weight).astype(np.float32)
        personal = NONE
        if len(np.unique(grams.indices)) <= FEW_NGRAMS:
            masked = [ngrams.PERSONAL.sub("\0", text) for text in self.features.joined(batch.texts)]
            personal = np.unique((grams > ngrams.present(masked, self.features.ngram_tokens)).indices)
        return Shard(grams, targets_of(batch.labels, self.coding), weights, keys, personal)

    def validation(self, batches: Shards[TextBatch], updatable: bool) -> Sample:
        """A fair sample of the validation rows, with their features."""
        batch = fair_sample(batches).weighted(self.class_weights)
        if updatable:  # Should its label come later, a row would count as wrong for ever.
            known = set(self.coding)
            batch = batch.select(
                row for row, own in enumerate(batch.labels) if known.issuperset(each_label(own))
            )
        if not targets_of(batch.labels, self.coding).nnz:
            raise EchowellError("validation_data has no row with one of the training labels")
        title = f"Reading {len(batch.texts):,} validation texts"
        with progress.stage(title, characters(batch.texts)) as advance:
            return self._sample(advance, batch, noisy=False)

    def _of_part(self, advance: Advance, batch: TextBatch) -> Summaries:
        sides = [batch]
        if self.last_held_group is not None:
            is_held = np.zeros(0, bool) if batch.groups is None else batch.groups <= self.last_held_group
            sides = [batch.select(np.flatnonzero(~is_held)), batch.select(np.flatnonzero(is_held))]
        summary_of = partial(Summary.of, counted=self.counted, tiny_ridge=self.tiny_ridge, whole=self.whole)
        return tuple(summary_of(len(side.texts), self._sample(advance, side, noisy=True)) for side in sides)

    def _sample(self, advance: Advance, batch: TextBatch, *, noisy: bool) -> Sample:
        def featurise(rows: Integers) -> tuple[Floats, csr_array | None]:
            texts = [batch.texts[row] for row in rows]
            table = self.features.table(texts, advance, int(batch.keys[rows[0]]) if noisy and texts else None)
            return table, self.features.ngrams(texts) if self.ngrams else None

        targets = targets_of(batch.labels, self.coding).toarray()
        return Sample.of(batch.keys, targets, batch.weights, featurise)


def _plus(first: Summaries, second: Summaries) -> Summaries:
    return tuple(map(Summary.plus, first, second))


def fair_sample(batches: Shards[TextBatch], texts: int | None = None) -> TextBatch:
    """Some thousands of the rows, or so many different `texts`: the same however the data is split."""

    def first(batch: TextBatch) -> TextBatch:
        order = np.unique(batch.keys, return_index=True)[1] if texts else batch.keys.argsort(kind="stable")
        return batch.select(order[: texts or VALIDATION_ROWS])

    def first_of_both(old: TextBatch, new: TextBatch) -> TextBatch:
        weights = np.append(old.weights, new.weights)
        return first(TextBatch(old.texts + new.texts, old.labels + new.labels, weights, None))

    return batches.total(first, first_of_both)

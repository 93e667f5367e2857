"""A fit's slow pass, which runs every text through embedding and reservoir, and its checkpoint."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from echowell import modelfile
from echowell.arrays import NONE, Array, Floats, Integers
from echowell.core.fingerprint import fingerprint, format_3_settings, other_settings, setting_digests
from echowell.core.targets import ScoreRange, each_label, targets_of
from echowell.errors import EchowellError
from echowell.modelfile import container
from echowell.modelfile.codec import decode, encode
from echowell.modelfile.parts import SavedCheckpoint
from echowell.readout.row_summary import Sample, Summary
from echowell.runtime import cluster, devices, files, progress
from echowell.runtime.shards import Shards
from echowell.text.batch import Counts, TextBatch, fair_sample
from echowell.text.embeddings import ngrams
from echowell.text.features import TextFeatures, characters
from echowell.text.ngram_fitting import FEW_NGRAMS, Shard
from echowell.text.settings import Start, TextSettings

# A checkpoint is written at most this often, and so seldom that writing takes only this share of time.
EVERY_SECONDS, TIME_SHARE = 10.0, 0.05
START = "the model to start from"

Advance = Callable[[float], None]
Summaries = tuple[Summary, ...]
"""The summary of the training rows and, if there are groups, the summary of the held-out groups."""


class Checkpoint:
    """The summaries so far, kept in a file so that an interrupted fit can resume."""

    def __init__(self, path: modelfile.AnyPath, estimator: Any, updatable: bool, start: Start) -> None:
        files.check_writable(path)
        encode(estimator.get_params(deep=False))  # Refuse now any setting that a file cannot hold.
        self._path, self._due = Path(path), time.monotonic() + EVERY_SECONDS
        self._estimator, self._updatable, self._model = estimator, updatable, start.model
        self._labels = start.model.classes.labels if start.model and start.kept else None
        others = {"updatable": updatable, START: [not start.model, self._labels]}
        self._digests = setting_digests(estimator, others)

    def resume(self, data: bytes) -> SavedCheckpoint | None:
        """What the file holds, if it exists. Raises unless it is of this fit. `data` is the rows' digest."""
        if not self._path.exists():
            return None
        saved = None
        with suppress(EchowellError):
            saved = modelfile.from_bytes(container.content_of(self._path), self._path)
        if not isinstance(saved, SavedCheckpoint):
            raise EchowellError(f"{self._path} is not a checkpoint, or is damaged: choose another name")
        if other := "data" if saved.data != data.hex() else self._other_settings(saved):
            raise EchowellError(
                f"the checkpoint {self._path} is of a fit with other {other}: repeat that fit, or delete it"
            )
        return saved

    def offer(self, data: bytes, features: TextFeatures, shards: int, summaries: tuple[Summary, ...]) -> None:
        """Write the summaries of the first `shards`, if a write is due."""
        if (started := time.monotonic()) >= self._due:
            saved = SavedCheckpoint(data.hex(), self._digests, features, shards, summaries)
            modelfile.write(self._path, saved)
            self._due = started + max(EVERY_SECONDS, (time.monotonic() - started) / TIME_SHARE)

    def _other_settings(self, saved: SavedCheckpoint) -> str | None:
        """How the file's settings differ from this fit's, in words, or None."""
        if self._model and fingerprint(encode(self._model.features)) != fingerprint(encode(saved.features)):
            return f"settings ({START})"
        if isinstance(saved.settings, str) and saved.settings == self._digest_of_format_2_or_3():
            return None
        return other_settings(saved.settings, self._digests, self._estimator)

    def _digest_of_format_2_or_3(self) -> str:
        """The one digest that the file would have, if its release had been given this fit."""
        version, tree = container.unpack(self._path.read_bytes(), self._path)
        settings = format_3_settings(self._estimator) | {"updatable": self._updatable}
        if version == 3:
            return fingerprint(_as_format(3, encode([settings, self._model is None, self._labels])))
        # Format 2 also covered the features of a model to start from, and its labels if it is updated.
        features, like, updated = tree["progress"]["fields"]["features"], None, None
        if self._labels is not None:
            updated = {"type": "tuple", "fields": {"items": [features, _as_format(2, encode(self._labels))]}}
        elif self._model:
            like = features
        covered = [*_as_format(2, encode(list(settings.items()))), like, updated]
        text = json.dumps(covered, default=lambda array: hashlib.sha256(array.tobytes()).hexdigest())
        return hashlib.sha256(text.encode()).hexdigest()


def _as_format(version: int, node: Any) -> Any:
    """The tree of some settings, as format 2 or 3 wrote it."""
    if not isinstance(node, dict):
        return [_as_format(version, item) for item in node] if isinstance(node, list) else node
    fields = dict(node)
    if node["part"] == "reservoir":
        fields["settings"] = encode(format_3_settings(decode(node)))
    if version == 3:
        return {name: _as_format(3, value) for name, value in fields.items()}
    if (tag := fields.pop("part")) == "reservoir":
        fields = dict(fields["settings"]["items"], _network=fields["network"])
    for name in fields.keys() & {"shape", "layer_sizes", "activations"}:
        fields[name] = {"part": "tuple", "items": fields[name]}
    kind = tag.title() if tag in ("reservoir", "network") else tag
    return {"type": kind, "fields": {name: _as_format(2, value) for name, value in fields.items()}}


@dataclass(frozen=True)
class Summariser:
    """All that a worker needs to turn a batch into summaries."""

    features: TextFeatures
    coding: Array | ScoreRange
    """The classes, or the range of the scores."""
    class_weights: dict[Any, float]
    settings: TextSettings
    last_held_group: int | None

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
            raise EchowellError("sample_weight and class_weight leave no row to learn from or to hold out")
        return total

    def of_batch(self, advance: Advance, batch: TextBatch) -> Summaries:
        with devices.using(self.settings.device):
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

    def validation(self, batches: Shards[TextBatch]) -> Sample:
        """A fair sample of the validation rows, with their features."""
        batch = fair_sample(batches).weighted(self.class_weights)
        if self.settings.updatable:  # Should its label come later, a row would count as wrong for ever.
            known = set(self.coding)
            batch = batch.select(np.flatnonzero([known.issuperset(each_label(own)) for own in batch.labels]))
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
        own, counted = self.settings, self.settings.ngrams and self.settings.updatable
        summary_of = partial(Summary.of, counted=counted, tiny_ridge=own.tiny_ridge, whole=own.whole)
        return tuple(summary_of(len(side.texts), self._sample(advance, side, noisy=True)) for side in sides)

    def _sample(self, advance: Advance, batch: TextBatch, *, noisy: bool) -> Sample:
        def featurise(rows: Integers) -> tuple[Floats, csr_array | None]:
            texts = [batch.texts[row] for row in rows]
            table = self.features.table(texts, advance, int(batch.keys[rows[0]]) if noisy and texts else None)
            return table, self.features.ngrams(texts) if self.settings.ngrams else None

        targets = targets_of(batch.labels, self.coding).toarray()
        return Sample.of(batch.keys, targets, batch.weights, featurise)


def _plus(first: Summaries, second: Summaries) -> Summaries:
    return tuple(map(Summary.plus, first, second))

"""The passes of a fit, which are the same in memory, from disk and on a cluster."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from echowell import checks
from echowell.arrays import Array
from echowell.errors import EchowellError, EchowellWarning
from echowell.estimators.base import given_ridge
from echowell.estimators.targets import as_classes, check_class_limit, check_not_ids, check_several_classes
from echowell.estimators.text.checkpoint import Checkpoint, Progress
from echowell.estimators.text.first_pass import Census
from echowell.estimators.text.presets import MULTILINGUAL, preset_of
from echowell.estimators.text.reading import Reader, read
from echowell.estimators.text.solving import Evidence, covering, require_solving_memory, solve
from echowell.estimators.text.text_batch import Rows
from echowell.estimators.text.text_features import TextFeatures, pooling_of
from echowell.estimators.text.text_model import TextModel
from echowell.readout.accumulators import QRAccumulator, accumulator_for
from echowell.reservoir.stack import planned_units
from echowell.runtime.shards import Shards


@dataclass(frozen=True)
class Job:
    """A classifier's settings, and what one call gave it."""

    settings: Any
    shards: Shards[Rows]
    indicator_width: int | None
    updatable: bool
    validation: Shards[Rows] | None = None
    checkpoint: Any = None
    """A path. The caller deletes the file, once the model is safe."""
    like: TextModel | None = None
    """A model whose features to use instead of drawing new ones."""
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
    class_weights = census.class_weights(settings.class_weight, None if job.updatable else classes)
    if job.validation is not None and len(census.groups):
        raise EchowellError("give validation_data or groups, not both")
    checkpoint = None if job.checkpoint is None else Checkpoint(job.checkpoint, census.digest, _identity(job))
    start = (checkpoint and checkpoint.read()) or Progress(_features(job, census, len(classes)))
    reader = Reader(
        start.features,
        classes,
        class_weights,
        ngrams=ngrams,
        counted=ngrams and job.updatable,
        tiny_ridge=tiny_ridge,
        last_held_group=census.last_held_group(),
        device=settings.device,
    )
    validation = None if job.validation is None else reader.validation(job.validation, job.updatable)
    summary, *held = read(job.shards, reader, census, start, checkpoint)
    if not all(len(each.sample) for each in (summary, *held)):
        raise EchowellError(
            "sample_weight and class_weight leave no row to learn from, or no group to hold out"
        )

    if held and not (summary.seen & held[0].seen).any():
        message = "the held-out groups share no label with the others, so single rows are left out instead"
        warnings.warn(message, EchowellWarning, stacklevel=4)
        summary, reader = summary.plus(held.pop()), replace(reader, last_held_group=None)
    if earlier and earlier.summary:
        columns = np.searchsorted(classes, earlier.readout.classes)
        summary = earlier.summary.widened(columns, len(classes)).plus(summary)
        validation = covering(earlier.validation, len(earlier.readout.classes), len(classes))
    held_groups = None if reader.last_held_group is None else (held[0], reader.last_held_group)
    evidence = Evidence(summary, validation, held_groups)
    if ngrams and not job.updatable:
        weight, rows = np.sum([(each.weight, each.rows) for each in (summary, *held)], axis=0)
        hashed = partial(reader.ngram_shard, weight / rows)
        evidence = evidence._replace(ngram_shards=lambda: job.shards.threaded().map(hashed))
    model = solve(reader.features, classes, labelling, ridge, evidence)
    return model if job.updatable else replace(model, summary=None, validation=None)


def _classes(job: Job, census: Census) -> tuple[Array, str]:
    if not census.rows:
        raise EchowellError("texts is empty: give examples of at least two classes")
    labelling = "indicator" if job.indicator_width else "sets" if census.multilabel else "single"
    if job.like and labelling == "single":  # A shard of multi-label data may happen to have no set.
        labelling = job.like.labelling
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
    check_class_limit(len(classes))
    # A shard may hold a single class, and the rest may come later.
    if labelling == "single" and not job.updatable:
        check_several_classes(classes)
    # With several labels a row, there may rightly be more labels than rows.
    if census.labels.total() == census.rows:
        check_not_ids(len(census.labels), rows)
    return classes, labelling


def _features(job: Job, census: Census, classes: int) -> TextFeatures:
    settings, model = job.settings, job.earlier or job.like
    rows = census.rows + (job.earlier.summary.rows if job.earlier and job.earlier.summary else 0)
    if model is None:
        directions = 1 + checks.flag("bidirectional", settings.bidirectional)
        units = planned_units(settings.reservoir, preset_of(settings).units // directions)
        require_solving_memory(rows, units * directions * len(pooling_of(settings)), classes, settings.ridge)
    features = model.features if model else TextFeatures.draw(settings, census.sample)
    require_solving_memory(rows, features.size, classes, settings.ridge)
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
    return [*settings.items(), job.like and job.like.features, earlier]

"""The rows that a model has learnt: how they are held out, joined, forgotten and known again."""

from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from operator import add, or_
from typing import NamedTuple

import numpy as np

from echowell.arrays import Array, Booleans
from echowell.core.targets import as_classes
from echowell.data.source import quote
from echowell.errors import EchowellError, warn
from echowell.readout import row_summary
from echowell.readout.row_summary import KeptRows, Sample, Summary
from echowell.runtime.shards import Shards
from echowell.text.batch import FEWEST_GROUPS, HELD_GROUPS, SAMPLED_ROWS, TextBatch, are_many_copies, hashes
from echowell.text.columns import Columns
from echowell.text.model import TextModel

FEW_RECURRING = 4
UNCHANGED = "so nothing was forgotten. Give each text with the label and the weight that it was learnt with"

Learnt = tuple[Array, KeptRows]
"""The sorted classes, and the rows whose targets have a column for each."""


class Split(NamedTuple):
    """The rows that a model learns from, and those on which its ridge, vote and calibration are judged."""

    whole: Summary
    """All the rows that are learnt from in the end."""
    rest: Summary
    """The rows that are learnt from while the choices are made: `whole`, less any held-out groups."""
    held: Sample
    included: bool = False
    """Whether the held rows are among the `rest`, so that each must be left out in turn."""

    def judged(self, multilabel: bool) -> Booleans:
        """The rows and labels to score. A label that is only learnt, or only held out, is not scored."""
        targets, learnt = self.held.targets, self.rest.seen
        if self.included:
            return np.ones((len(targets), 1), bool)
        if multilabel:
            return np.broadcast_to(learnt & targets.any(axis=0), targets.shape)
        return np.asarray(targets[:, ~learnt].sum(axis=1, keepdims=True) == 0)


def ledger_of(columns: Columns | None, batch: TextBatch) -> Sample:
    """`KeptRows.ledger` for the rows of one batch."""
    batch = batch.weighted({})
    values = [list(columns.stored(row)) if columns else [] for row in batch.texts]
    keys = np.append(batch.entries, hashes(chain(*values)))
    weights = np.append(batch.weights, np.repeat(batch.weights, list(map(len, values))))
    is_row = np.where(np.arange(len(keys))[:, None] < len(values), 1.0, 0.0)
    groups = batch.copies if batch.groups is None else batch.groups
    pairs = np.pad(_as_floats(np.column_stack([groups, batch.keys])), ((0, len(keys) - len(values)), (0, 0)))
    return Sample.of(keys, is_row, weights, lambda rows: (pairs[rows], None))


def _as_floats(hashed: Array) -> Array:
    """A sample's features are floats, which hold 52 bits of a hash exactly."""
    return (hashed >> np.uint64(12)).astype(float)


def are_learnt(kept: KeptRows, new: Sample | None, new_rows: int) -> bool:
    """Whether two ledgers share most rows of the smaller. Texts recur by chance, so each counts once."""
    old, old_rows = kept.ledger, kept.summary.rows
    if not (old and new):
        return False
    learnt, given = (own.keys[own.targets[:, 0] > 0] for own in (old, new))
    always_recur, shared = 2 * len(learnt) < old_rows, int(np.isin(given, learnt).sum())
    return not always_recur and 2 * shared > max(FEW_RECURRING, min(old_rows, new_rows))


def split_for_judging(kept: KeptRows) -> Split:
    """As in `fit`: the validation rows, or else whole groups if there are groups, or else single rows."""
    summary, ledger = kept.summary, kept.ledger
    if kept.validation:
        return Split(summary, summary, kept.validation)
    by_rows = Split(summary, summary, summary.sample if summary.whole else summary.sample.head(), True)
    if summary.whole or not (ledger and ledger.features.size):
        return by_rows
    groups, keys = ledger.features[ledger.targets[:, 0] > 0].T
    if not are_many_copies(count := len(np.unique(groups)), len(np.unique(keys))):
        return by_rows
    # A group can be taken out of the summary only if the sample has every one of its rows.
    complete = np.setdiff1d(groups, groups[~np.isin(keys, sampled := _as_floats(summary.sample.keys))])
    if len(complete) < FEWEST_GROUPS:
        raise EchowellError(
            "the rows come in groups or near copies, and too few of those are kept whole to judge the "
            "model on: fit it anew with validation_data (--validation), and update or merge that model"
        )
    chosen = complete[: int(min(HELD_GROUPS * count, (1 - HELD_GROUPS) * len(complete)))]
    rows = summary.sample.where(np.isin(sampled, keys[np.isin(groups, chosen)]))
    part = Summary.of(len(rows), rows, counted=summary.counts is not None, tiny_ridge=summary.tiny_ridge)
    if not ((rest := row_summary.minus(summary, part)).seen & part.seen).any():
        return by_rows
    return Split(summary, rest, rows.head())


def joined(first: Learnt, second: Learnt) -> Learnt:
    """The classes and the rows of both together. Neither is changed."""
    classes = as_classes([*first[0].tolist(), *second[0].tolist()])
    summaries, validations = [], []
    for own, kept in first, second:
        columns = np.searchsorted(classes, own), len(classes)
        summaries.append(kept.summary.widened(*columns))
        validations += [kept.validation.widened(*columns)] if kept.validation else []
    validation = reduce(Sample.plus, validations).head(SAMPLED_ROWS) if validations else None
    ledger = row_summary.joined_ledgers(first[1].ledger, second[1].ledger)
    return classes, KeptRows(Summary.plus(*summaries), validation, ledger)


def with_valid_validation(kept: KeptRows, known: int) -> KeptRows:
    """Drop the validation rows, with a warning, if there are more classes than the `known` that they had."""
    if kept.validation is None or known == kept.validation.shape[1]:
        return kept
    warn("the kept validation rows lack the new labels: from now on, left-out training rows take their place")
    return replace(kept, validation=None)


def without(model: TextModel, kept: KeptRows, part: KeptRows, batches: Shards[TextBatch]) -> Learnt:
    """The classes and the rows that are left when `part`, which was made of `batches`, is taken out."""
    if kept.summary.statistics and any(layer.noise for layer in model.features.stack.layers):
        raise EchowellError("the noise that was added to a text cannot be taken out again: fit anew")
    try:
        left = row_summary.sample_minus(kept.ledger, part.ledger) if kept.ledger and part.ledger else None
        summary = row_summary.minus(kept.summary, part.summary)
    except row_summary.NeverAddedError as error:
        texts = batches.total(partial(_texts_with, error.key), add)
        row = f"{quote(texts[0])} with this label" if texts else "some of these rows"
        raise EchowellError(f"the model never learnt {row}, or not so often, {UNCHANGED}") from None
    except row_summary.NothingLeftError:
        raise EchowellError("too few rows would be left, so nothing was forgotten: fit anew") from None
    if columns := model.features.columns:  # The features are coded by its values, so none can be taken out.
        for value in sorted(batches.total(lambda own: set(chain(*map(columns.stored, own.texts))), or_)):
            if not left or hashes([value])[0] not in left.keys:
                raise EchowellError(f"{value} would stay in the model: train it again without these rows")
    # The columns of a matrix of labels keep their places, and a label that is yet to come stays.
    stays = summary.seen | ~kept.summary.seen | (model.classes.labelling == "indicator")
    if not stays.any():
        raise EchowellError("no label would be left, so nothing was forgotten: fit anew")
    if validation := kept.validation:
        is_gone = np.asarray(validation.targets[:, ~stays].any(axis=1))
        validation = replace(validation, targets=validation.targets[:, stays]).where(~is_gone)
    summary = summary if stays.all() else row_summary.narrowed(summary, stays)
    return model.classes.labels[stays], KeptRows(summary, validation or None, left)


def _texts_with(key: int | None, batch: TextBatch) -> list[str]:
    return batch.select(np.flatnonzero((batch.keys == key) | (batch.entries == key))).texts

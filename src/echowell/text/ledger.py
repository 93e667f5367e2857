"""An updatable model's ledger of its rows, by which it knows them again: to refuse, forget or hold out."""

from dataclasses import replace
from functools import partial
from itertools import chain
from operator import add, or_

import numpy as np

from echowell.arrays import Array
from echowell.core.targets import each_label
from echowell.data.source import quote
from echowell.errors import EchowellError
from echowell.readout import row_summary
from echowell.readout.row_summary import KeptRows, Sample, Summary
from echowell.runtime.shards import Shards
from echowell.text import near_copies
from echowell.text.batch import HELD_GROUPS, TextBatch, hashes
from echowell.text.columns import Columns
from echowell.text.model import TextModel
from echowell.text.solving import HeldRows

FEW_RECURRING = 4
UNCHANGED = "so nothing was forgotten. Give each text with the label and the weight that it was learnt with"


def ledger_of(columns: Columns | None, batch: TextBatch) -> Sample:
    """`KeptRows.ledger` for the rows of one batch."""
    batch = batch.weighted({})
    values = [list(columns.stored(row)) if columns else [] for row in batch.texts]
    keys = np.append(batch.entries, hashes(chain(*values)))
    weights = np.append(batch.weights, np.repeat(batch.weights, list(map(len, values))))
    is_row = np.where(np.arange(len(keys))[:, None] < len(values), 1.0, 0.0)
    pairs = np.pad(_as_floats(near_copies.groups_and_keys(batch)), ((0, len(keys) - len(values)), (0, 0)))
    return Sample.of(keys, is_row, weights, lambda rows: (pairs[rows], None))


def _as_floats(hashed: Array) -> Array:
    """A sample's features are floats, which hold 52 bits of a hash exactly."""
    return (hashed >> np.uint64(12)).astype(float)


def are_learnt(old: Sample | None, new: Sample | None, old_rows: int, new_rows: int) -> bool:
    """Whether two ledgers share most rows of the smaller. Texts recur by chance, so each counts once."""
    if not (old and new):
        return False
    learnt, given = (own.keys[own.targets[:, 0] > 0] for own in (old, new))
    always_recur, shared = 2 * len(learnt) < old_rows, int(np.isin(given, learnt).sum())
    return not always_recur and 2 * shared > max(FEW_RECURRING, min(old_rows, new_rows))


def split_for_judging(kept: KeptRows) -> tuple[Summary, HeldRows]:
    """The rows to choose with, and those to judge on: as in `fit`, whole groups if there are groups."""
    summary, ledger = kept.summary, kept.ledger
    if kept.validation is not None or not (ledger and ledger.features.size):
        return summary, HeldRows.of(summary, kept.validation)
    groups, keys = ledger.features[ledger.targets[:, 0] > 0].T
    if not near_copies.are_many(count := len(np.unique(groups)), len(np.unique(keys))):
        return summary, HeldRows.of(summary, None)
    # A group can be taken out of the summary only if the sample has every one of its rows.
    complete = np.setdiff1d(groups, groups[~np.isin(keys, sampled := _as_floats(summary.sample.keys))])
    if len(complete) < near_copies.FEWEST_GROUPS:
        raise EchowellError(
            "the rows come in groups or near copies, and too few of those are kept whole to judge the "
            "model on: fit it anew with validation_data (--validation), and update or merge that model"
        )
    chosen = complete[: int(min(HELD_GROUPS * count, (1 - HELD_GROUPS) * len(complete)))]
    rows = summary.sample.where(np.isin(sampled, keys[np.isin(groups, chosen)]))
    part = Summary.of(len(rows), rows, counted=summary.counts is not None, tiny_ridge=summary.tiny_ridge)
    if not ((rest := row_summary.minus(summary, part)).seen & part.seen).any():
        return summary, HeldRows.of(summary, None)
    return rest, HeldRows.of_groups(part, 0)


def check_forgettable(model: TextModel, kept: KeptRows, classes: Array) -> None:
    """`classes` holds the model's labels and the labels of the rows to forget."""
    for label in sorted(set(classes.tolist()) - set(model.classes.labels.tolist())):
        raise EchowellError(f"the model never learnt the label {label!r}, {UNCHANGED}")
    if kept.summary.statistics and any(layer.noise for layer in model.features.stack.layers):
        raise EchowellError("the noise that was added to a text cannot be taken out again: fit anew")


def without(
    model: TextModel, kept: KeptRows, part: Summary, ledger: Sample | None, batches: Shards[TextBatch]
) -> tuple[Array, KeptRows]:
    """The classes and the rows that are left when `batches`, with this summary and ledger, are taken out."""
    try:
        left = row_summary.sample_minus(kept.ledger, ledger) if kept.ledger and ledger else None
        summary = row_summary.minus(kept.summary, part)
    except row_summary.NeverAddedError as error:
        row = next(iter(batches.total(partial(_described, error.key), add)), "some of these rows")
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


def _described(key: int | None, batch: TextBatch) -> list[str]:
    return [
        f"{quote(text)} as {', '.join(sorted(repr(str(each)) for each in each_label(label))) or 'unlabelled'}"
        for text, label, *own in zip(batch.texts, batch.labels, batch.keys, batch.entries, strict=True)
        if key in own
    ][:1]

"""Taking texts out of what an updatable model keeps."""

from dataclasses import replace
from functools import partial
from operator import add, or_

import numpy as np

from echowell.arrays import Array, Booleans
from echowell.core.targets import each_label
from echowell.data.source import quote
from echowell.errors import EchowellError
from echowell.readout import subtraction
from echowell.readout.row_summary import KeptRows, Summary
from echowell.runtime.shards import Shards
from echowell.text.batch import TextBatch
from echowell.text.model import TextModel

UNCHANGED = "so nothing was forgotten. Give each text with the label and the weight that it was learnt with"


def check_forgettable(model: TextModel, kept: KeptRows, classes: Array) -> None:
    """`classes` are the model's, and those of the rows to forget."""
    for label in sorted(set(classes.tolist()) - set(model.classes.labels.tolist())):
        raise EchowellError(f"the model never learnt the label {label!r}, {UNCHANGED}")
    if kept.summary.statistics and any(layer.noise for layer in model.features.stack.layers):
        raise EchowellError("the noise that was added to a text cannot be taken out again: fit anew")


def without(
    model: TextModel, kept: KeptRows, part: Summary, batches: Shards[TextBatch]
) -> tuple[Array, KeptRows]:
    """The classes and the rows that are left when `part`, the summary of `batches`, is taken out."""
    try:
        summary = subtraction.minus(kept.summary, part)
    except subtraction.NeverAddedError as error:
        row = next(iter(batches.total(partial(_described, error.key), add)), "some of these rows")
        raise EchowellError(f"the model never learnt {row}, or not so often, {UNCHANGED}") from None
    except subtraction.NothingLeftError:
        raise EchowellError("too few rows would be left, so nothing was forgotten: fit anew") from None
    # The columns of a matrix of labels keep their places, and a label that is yet to come stays.
    stays = summary.seen | ~kept.summary.seen | (model.classes.labelling == "indicator")
    if not stays.any():
        raise EchowellError("no label would be left, so nothing was forgotten: fit anew")
    if validation := kept.validation:
        is_gone = batches.total(partial(_among, validation.keys), or_) | validation.targets[:, ~stays].any(1)
        validation = replace(validation, targets=validation.targets[:, stays]).where(~is_gone)
    summary = summary if stays.all() else subtraction.narrowed(summary, stays)
    return model.classes.labels[stays], KeptRows(summary, validation or None)


def _described(key: int | None, batch: TextBatch) -> list[str]:
    return [
        f"{quote(text)} as {', '.join(sorted(repr(str(each)) for each in each_label(label))) or 'unlabelled'}"
        for text, label, own in zip(batch.texts, batch.labels, batch.keys.tolist(), strict=True)
        if own == key
    ][:1]


def _among(keys: Array, batch: TextBatch) -> Booleans:
    return np.isin(keys, batch.keys)

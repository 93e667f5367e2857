"""What a classifier learns from its held-out rows: its report, its threshold for tags, and novelty."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from echowell import metrics
from echowell.arrays import Array, Floats
from echowell.models.novelty import Novelty
from echowell.models.outputs import Classes, Labelling, LeftOutRows, Report
from echowell.readout.calibration import Calibration

TAG_THRESHOLDS = np.arange(50, 4, -1) / 100
# With fewer tags than this among the held-out rows, the best threshold is a matter of chance.
FEWEST_TAGS = 30


def fitted_classes(
    labels: Array,
    labelling: Labelling,
    calibration: Calibration,
    held: LeftOutRows,
    weights: Floats,
    novelty_of: Callable[[Floats], Novelty | None],
) -> tuple[Classes, Floats]:
    """The classes, and what to add to the intercept so that a tag is given where its score is above 0.

    `novelty_of` is `fit_novelty`, lacking only the scores.
    """
    sharpness, offsets, threshold = calibration.sharpness, calibration.offsets, 0.5
    if labelling != "single":
        threshold = _tag_threshold(expit(sharpness * held.scores + offsets), held.targets, weights)
    shift = (offsets - logit(threshold)) / sharpness
    held = replace(held, scores=held.scores + shift)
    classes = Classes(labels, labelling, sharpness, 0.0, threshold)
    chosen = classes.chosen(held.scores)
    report = Report(
        len(weights),
        metrics.label_counts(held.targets, chosen),
        metrics.coverage_counts(held.targets, classes.probabilities(held.scores), classes.multilabel),
    )
    accuracy = metrics.accuracy(held.targets, chosen, weights)
    return replace(
        classes, held_out_accuracy=accuracy, report=report, novelty=novelty_of(held.scores), left_out=held
    ), shift


def _tag_threshold(probabilities: Floats, targets: Floats, weights: Floats) -> float:
    """The highest that comes within one tag of the best micro F1.

    One for each label fits the held-out rows better and new rows worse, since most labels have few rows.
    """
    if (tags := targets.sum()) < FEWEST_TAGS:
        return 0.5
    f1 = np.array(
        [metrics.f1(metrics.label_counts(targets, probabilities > each, weights)) for each in TAG_THRESHOLDS]
    )
    return float(TAG_THRESHOLDS[np.argmax(f1 >= f1.max() - 1 / tags)])


def label_scores(counts: Floats) -> dict[str, Any]:
    """From one column of `metrics.label_counts`."""
    true, chosen, both = counts.tolist()
    return {
        "precision": both / chosen if chosen else 0.0,
        "recall": both / true if true else 0.0,
        "f1": metrics.f1(counts) if true else 0.0,
        "rows": round(true),
    }


def coverage_scores(counts: Floats, rows: int) -> list[dict[str, Any]]:
    """From `metrics.coverage_counts`. Where no row is answered, there is no accuracy."""
    return [
        {"threshold": threshold, "answered": answered / rows, "accuracy": right / given if given else None}
        for threshold, (answered, given, right) in zip(metrics.THRESHOLDS, counts.T.tolist(), strict=True)
    ]

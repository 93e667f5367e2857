"""Choosing how strongly a `LabelFilter` smooths the labels of a series' steps."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from echowell.arrays import Array, Floats, Integers
from echowell.core.classifier import fitted_classes
from echowell.core.outputs import Classes, LeftOutRows
from echowell.readout.calibration import CrossEntropy
from echowell.readout.linear import Linear
from echowell.signals.cross_fitting import UNUSED
from echowell.signals.labels.model import LabelFilter

STICKINESS = (1.0, 0.8, 0.6, 0.4, 0.2, 0.0)
# Neighbouring steps repeat each other's evidence, so the best weight for each is often below 1.
EVIDENCE_WEIGHTS = (0.1, 0.2, 0.35, 0.6, 1.0, 1.7, 3.0)
# A switch beyond the true number costs as much as being wrong for this share of a label's usual run.
SWITCH_COST = 0.02


@dataclass(frozen=True)
class StepLabels:
    """For every step of a batch: its class or `UNUSED`, its weight and its fold."""

    codes: Integers
    weights: Floats
    folds: Integers
    offsets: Integers
    classes: int

    @cached_property
    def steps(self) -> Integers:
        """The steps that have a label."""
        return np.flatnonzero(self.codes != UNUSED)

    @cached_property
    def targets(self) -> Floats:
        return np.asarray(self.codes[:, None] == np.arange(self.classes), np.float32)

    @cached_property
    def loss(self) -> CrossEntropy:
        """The loss of scores at the labelled steps."""
        return CrossEntropy(self.targets[self.steps].astype(float), self.weights[self.steps])

    @cached_property
    def pairs(self) -> tuple[Integers, Integers]:
        """The earlier and the later step of each pair of consecutive labelled steps in a series."""
        together = np.diff(np.searchsorted(self.offsets, self.steps, side="right")) == 0
        return self.steps[:-1][together], self.steps[1:][together]

    @property
    def runs(self) -> int:
        """How many stretches of one label there are."""
        return len(self.steps) - len(self.pairs[0]) + self.switches(self.codes)

    def switches(self, codes: Integers) -> int:
        return int(np.count_nonzero(codes[self.pairs[0]] != codes[self.pairs[1]]))


def fit_smoothing(
    linear: Linear, held_out: Floats, labels: StepLabels, classes: Array
) -> tuple[Linear, LabelFilter, Classes]:
    """The readout rescaled to give evidence, and the filter and calibration that do best on `held_out`."""
    steps, truth, weights = labels.steps, labels.codes[labels.steps], labels.weights[labels.steps]
    prior, transitions = np.bincount(truth) / len(truth), _transitions(labels)
    calibrate, log_prior = labels.loss.calibrate, np.log(prior)
    sharpness = calibrate(held_out[steps]).sharpness
    evidence = np.split(sharpness * held_out - log_prior, labels.offsets[1:-1])
    true_switches, switch_cost = labels.switches(labels.codes), SWITCH_COST / labels.runs

    def smoothed(stickiness: float, weight: float) -> Floats:
        smoothing = LabelFilter(transitions, prior, stickiness)
        return np.concatenate([smoothing(weight * series)[0] for series in evidence])

    def cost(choice: tuple[float, float]) -> float:
        chosen = smoothed(*choice).argmax(axis=1)
        surplus = max(0, labels.switches(chosen) - true_switches)
        return float(np.average(chosen[steps] != truth, weights=weights)) + switch_cost * surplus

    stickiness, weight = min(itertools.product(STICKINESS, EVIDENCE_WEIGHTS), key=cost)
    scores = smoothed(stickiness, weight)[steps]
    held = LeftOutRows(steps, labels.targets[steps], scores)
    outputs, _ = fitted_classes(classes, "single", calibrate(scores), held, weights, lambda _: None)
    scaled = Linear(weight * sharpness * linear.weights, weight * (sharpness * linear.intercept - log_prior))
    return scaled, LabelFilter(transitions, prior, stickiness), replace(outputs, left_out=None)


def _transitions(labels: StepLabels) -> Floats:
    """The chance that one label follows another. Across unlabelled steps, a label is taken to have lasted."""
    earlier, later = labels.pairs
    counts = np.full((labels.classes, labels.classes), 1 / labels.classes)  # Nothing is impossible.
    np.add.at(counts, (labels.codes[earlier], labels.codes[later]), 1)
    np.add.at(counts, (labels.codes[earlier], labels.codes[earlier]), later - earlier - 1)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))

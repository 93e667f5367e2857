"""The slides' model and its variants: pooled states, then ridge regression onto 0/1 targets.

The features are `TextClassifier`'s. They stream into a Gram matrix, so memory does not grow with the rows.
"""

from typing import Any, NamedTuple

import numpy as np

from echowell import metrics
from echowell.arrays import Floats, Integers
from echowell.estimators.targets import indicators
from echowell.estimators.text import TextClassifier
from echowell.models.text_features import TextFeatures
from echowell.readout.accumulators import GramAccumulator
from echowell.readout.calibration import CrossEntropy
from echowell.readout.leave_one_out import DECADES
from echowell.readout.ridge_path import RidgePath
from echowell.readout.ridge_search import candidates, choose_ridge
from echowell.reservoir.reservoir import Reservoir
from echowell.runtime import progress
from echowell.studies.text import slides
from echowell.studies.text.bench import Bench, in_memory, outcome
from echowell.studies.text.records import Clock, Record
from echowell.studies.text.slides import Dynamics

# More would not change the choice of ridge.
VALIDATION_ROWS = 5000
# At the slides' density, the weights of a toy reservoir would form no loop.
FEWEST_CONNECTIONS = 2


class Setup(NamedTuple):
    model: str
    units: int
    dynamics: Dynamics | None
    """None for the RR-baseline, which has no reservoir."""

    def features(self, bench: Bench, seed: int) -> TextFeatures:
        reservoir: Any = "passthrough"
        if self.dynamics is not None:
            connections = max(slides.DENSITY * self.units, min(FEWEST_CONNECTIONS, self.units))
            reservoir = Reservoir(self.units, connections=connections, dtype="float32")
            reservoir.set_params(**self.dynamics._asdict())
        classifier = TextClassifier(
            **bench.settings,
            max_tokens=bench.max_tokens,
            reservoir=reservoir,
            pooling="last" if self.model == "last" else "mean",
            bidirectional=self.model == "bidirectional",
            ngrams=False,
            random_state=seed,
        )
        return classifier._settings().draw_features()

    def title(self, bench: Bench) -> str:
        size = f", {self.units:,} units" if self.units else ""
        return f"{slides.TITLES[bench.corpus.name]}: {self.model} on {bench.label}{size}"


def validate(bench: Bench, setup: Setup, rows: int | None = None) -> Record:
    """The best ridge, with its loss and accuracy on the validation rows, after fitting on `rows` others."""
    corpus = bench.corpus
    rows = None if rows is None or rows >= len(corpus.fit.texts) else rows

    def work() -> Record:
        bench.encode()
        with progress.stage(f"{setup.title(bench)}, validating"):
            features = setup.features(bench, seed=0)
            statistics = GramAccumulator.empty(features.size, len(corpus.classes), intercept=True)
            for batch, labels in bench.blocks(corpus.fit, rows):
                statistics.add(features.pooled(in_memory(batch)), _one_hot(labels, bench))
            path = RidgePath.of(statistics)
            rotated, targets = [], []
            for batch, labels in bench.blocks(corpus.validation, VALIDATION_ROWS):
                centred = features.pooled(in_memory(batch)) - statistics.mean[: features.size]
                rotated.append(centred @ path.directions)
                targets.append(_one_hot(labels, bench))
            table, truth = np.concatenate(rotated), np.concatenate(targets)

        def scores(ridge: float) -> Floats:
            return table @ path.coordinates(ridge) + statistics.mean[features.size :]

        # Accuracy on a thousand rows is too coarse to choose by. A label unseen in training has no loss.
        judge = CrossEntropy(truth, truth.sum(axis=1))
        ridge, loss = choose_ridge(candidates(path.scale, DECADES), lambda ridge: judge(scores(ridge)))
        accuracy = metrics.accuracy(truth, metrics.decide(scores(ridge), multilabel=False))
        return {"ridge": ridge, "loss": loss, "accuracy": accuracy}

    return bench.records.get(["validation", bench.key, setup, rows], work)


def train_and_test(bench: Bench, setup: Setup, ridge: float, seed: int) -> Record:
    corpus = bench.corpus

    def work() -> Record:
        encoder, clock = bench.encode(), Clock()
        with progress.stage(f"{setup.title(bench)}, seed {seed}"):
            features = setup.features(bench, seed)
            statistics = GramAccumulator.empty(features.size, len(corpus.classes), intercept=True)
            # Compiling the kernel is no part of training.
            features.pooled(in_memory(next(bench.blocks(corpus.fit))[0].part(0, 64)))
            for batch, labels in (block for split in corpus.training for block in bench.blocks(split)):
                loaded = in_memory(batch)
                with clock.running():
                    statistics.add(features.pooled(loaded), _one_hot(labels, bench))
            with clock.running():
                linear = statistics.solve(ridge)
            right = sum(
                int((linear(features.pooled(in_memory(batch))).argmax(axis=1) == labels).sum())
                for batch, labels in bench.blocks(corpus.test)
            )
        return outcome(right / len(corpus.test.texts), encoder, clock)

    return bench.records.get(["test", bench.key, setup, ridge, seed], work)


def _one_hot(labels: Integers, bench: Bench) -> Floats:
    return np.asarray(indicators(labels.tolist(), range(len(bench.corpus.classes))).toarray(), float)

"""The slides' model and its variants: pooled states, then ridge regression onto 0/1 targets.

The features are `TextClassifier`'s. They stream into a Gram matrix, so memory does not grow with the rows.
"""

import numpy as np

from echowell import metrics
from echowell.arrays import Floats, Integers
from echowell.core.targets import indicators
from echowell.readout.accumulators import GramAccumulator
from echowell.readout.calibration import CrossEntropy
from echowell.readout.leave_one_out import DECADES
from echowell.readout.ridge import RidgePath, candidates, choose_ridge
from echowell.runtime import progress
from echowell.studies.text.bench import Bench, outcome
from echowell.studies.text.pooled import Pooled, Setup
from echowell.studies.text.records import Clock, Record

# More would not change the choice of ridge.
VALIDATION_ROWS = 5000


def validate(bench: Bench, setup: Setup, rows: int | None = None) -> Record:
    """The best ridge, with its loss and accuracy on the validation rows, after fitting on `rows` others."""
    corpus = bench.corpus
    rows = None if rows is None or rows >= len(corpus.fit.texts) else rows

    def work() -> Record:
        features = Pooled(bench, setup, seed=0)
        with progress.stage(f"{setup.title(bench)}, validating"):
            statistics = GramAccumulator.empty(features.size, len(corpus.classes), intercept=True)
            for block in features.blocks(corpus.fit, rows):
                statistics.add(block.table, _one_hot(block.labels, bench))
            path = RidgePath.of(statistics)
            rotated, targets = [], []
            for block in features.blocks(corpus.validation, VALIDATION_ROWS):
                rotated.append((block.table - statistics.mean[: features.size]) @ path.directions)
                targets.append(_one_hot(block.labels, bench))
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
        features, encoder, clock = Pooled(bench, setup, seed), Clock(), Clock()
        with progress.stage(f"{setup.title(bench)}, seed {seed}"):
            statistics = GramAccumulator.empty(features.size, len(corpus.classes), intercept=True)
            for block in (block for split in corpus.training for block in features.blocks(split)):
                encoder.add(block.encoder)
                clock.add(block.reservoir)
                with clock.running():
                    statistics.add(block.table, _one_hot(block.labels, bench))
            with clock.running():
                linear = statistics.solve(ridge)
            right = sum(
                int((linear(block.table).argmax(axis=1) == block.labels).sum())
                for block in features.blocks(corpus.test)
            )
        return outcome(right / len(corpus.test.texts), encoder, clock)

    return bench.records.get(["test", bench.key, setup, ridge, seed], work)


def _one_hot(labels: Integers, bench: Bench) -> Floats:
    return np.asarray(indicators(labels.tolist(), range(len(bench.corpus.classes))).toarray(), float)

"""The slides' model and its variants: pooled states, then ridge regression onto 0/1 targets.

The features are `TextClassifier`'s. They stream into a Gram matrix, so memory does not grow with the rows.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from echowell.arrays import Floats
from echowell.readout.accumulators import GramAccumulator
from echowell.readout.calibration import CrossEntropy
from echowell.readout.leave_one_out import DECADES
from echowell.readout.ridge import RidgePath, candidates, choose_ridge
from echowell.reservoir.reservoir import Reservoir
from echowell.runtime import progress
from echowell.studies.text import slides
from echowell.studies.text.bench import Bench, Block, Record, Times, save_array, timing, with_encoder
from echowell.studies.text.slides import Dynamics
from echowell.text.classifier import TextClassifier
from echowell.text.features import TextFeatures
from echowell.tuning.spaces import Range, propose, values_at

# At the slides' density, the weights of a toy reservoir would form no loop.
FEWEST_CONNECTIONS = 2
# More rows would not change the choice of the settings or the ridge.
SEARCH_ROWS = VALIDATION_ROWS = 5000
WITHOUT_RECURRENCE = {"leak_rate": 1.0, "spectral_radius": 0.0}
DISTORTION_TOKENS = 750


class Setup(NamedTuple):
    model: str
    units: int
    dynamics: Dynamics | None
    """None for the RR-baseline, which has no reservoir."""

    def classifier(self, bench: Bench, seed: int) -> TextClassifier:
        reservoir: Any = "passthrough"
        if self.dynamics is not None:
            connections = max(slides.DENSITY * self.units, min(FEWEST_CONNECTIONS, self.units))
            reservoir = Reservoir(self.units, connections=connections, topology="random", dtype="float32")
            reservoir.set_params(**self.dynamics._asdict())
        return TextClassifier(
            embedding=bench.plan.embedding(bench.label),
            precision=bench.precision,
            max_tokens=bench.max_tokens,
            reservoir=reservoir,
            pooling="last" if self.model == "last" else "mean",
            bidirectional=self.model == "bidirectional",
            ngrams=False,
            random_state=seed,
        )


@lru_cache(maxsize=1)
def _features(bench: Bench, setup: Setup, seed: int) -> TextFeatures:
    features = setup.classifier(bench, seed)._settings().draw_features()
    features.pooled(features.embedding.embed(["warm"] * 64))  # Compiling is no part of the training time.
    return features


@lru_cache(maxsize=1)
def _foreseen(bench: Bench) -> dict[tuple[Setup, int], TextFeatures]:
    """The features of every setup and seed that the parts ridge and esn may ask for, given no search."""
    plan, starts = bench.plan, slides.STARTS[bench.corpus.name]
    keys = [(Setup("ridge", 0, None), 0)] if "ridge" in plan.part_names else []
    if "esn" in plan.part_names:
        sizes = [(units, seed) for units in plan.sizes for seed in range(plan.seeds)]
        sizes += [(plan.small_units, 0)] * (len(starts) > 1)
        keys += [(Setup("esn", units, start), seed) for units, seed in sizes for start in starts]
    return {key: _features(bench, *key) for key in keys}


def _pooled(bench: Bench, setup: Setup, seed: int, texts: list[str]) -> tuple[Floats, Times]:
    """A block's features, and the time that the encoder and the reservoir took for them.

    Token vectors serve any reservoir, but BERT's take 40 GB for all of IMDb. With `--keep features`, one
    pass of the encoder feeds all the reservoirs, and only each text's pooled states are kept.
    """
    if bench.plan.keep == "vectors":
        batch, encoder = bench.vectors(texts)
        batch = replace(batch, values=np.array(batch.values, np.float32))  # Reading the disk is not timed.
        features = _features(bench, setup, seed)
        with timing(times := Times()):
            table = features.pooled(batch)
        return table, with_encoder(encoder, times)
    path = bench.path("features", bench.identity, texts, (setup, seed))
    if not path.exists():
        batch, encoder = bench.embed(texts)
        for key, features in _foreseen(bench).items():
            if not (own := bench.path("features", bench.identity, texts, key)).exists():
                with timing(times := Times()):
                    table = features.pooled(batch)
                save_array(own, table, [encoder, times])
    return np.load(path.with_suffix(".npy")), with_encoder(*map(Times, json.loads(path.read_bytes())))


def _tables(
    bench: Bench, setup: Setup, seed: int, blocks: list[Block], rows: int | None = None
) -> Iterator[tuple[Floats, Floats, Times]]:
    """The features, 0/1 targets and times of each block, until `rows` are reached."""
    if rows is not None:
        blocks = blocks[: np.searchsorted(np.cumsum([len(block.texts) for block in blocks]), rows) + 1]
    size = f", {setup.units:,} units, seed {seed}" if setup.units else ""
    title = f"{slides.TITLES[bench.corpus.name]}: {setup.model} on {bench.label}{size}"
    with progress.stage(title, len(blocks)) as advance:
        for texts, labels in blocks:
            table, times = _pooled(bench, setup, seed, texts)
            yield table, np.equal.outer(labels, np.arange(len(bench.corpus.classes))).astype(float), times
            advance(1)


def _summed(tables: Iterator[tuple[Floats, Floats, Times]]) -> tuple[GramAccumulator, Times]:
    statistics, total = None, Times()
    for table, targets, times in tables:
        if statistics is None:
            statistics = GramAccumulator.empty(table.shape[1], targets.shape[1], intercept=True)
        total.update(times)
        with timing(total):
            statistics.add(table, targets)
    assert statistics is not None
    return statistics, total


def _right(scores: Floats, targets: Floats) -> int:
    """How many rows have their highest score on their own class."""
    return int(targets[np.arange(len(scores)), scores.argmax(axis=1)].sum())


def validate(bench: Bench, setup: Setup, rows: int | None) -> Record:
    """The best ridge, with its loss and accuracy on the validation rows, after fitting on `rows` others."""
    statistics, _ = _summed(_tables(bench, setup, 0, bench.corpus.fit, rows))
    path = RidgePath.of(statistics)
    tables, targets, _ = zip(*_tables(bench, setup, 0, bench.corpus.validation, VALIDATION_ROWS), strict=True)
    table, truth = np.concatenate(tables, dtype=float), np.concatenate(targets)

    def scores(ridge: float) -> Floats:
        return statistics.linear(path.weights(ridge))(table)

    # Accuracy on a thousand rows is too coarse to choose by. A label unseen in training has no loss.
    judge = CrossEntropy(truth, truth.sum(axis=1))
    ridge, loss = choose_ridge(candidates(path.scale, DECADES), lambda ridge: judge(scores(ridge)))
    return {"ridge": ridge, "loss": loss, "accuracy": _right(scores(ridge), truth) / len(truth)}


def train_and_test(bench: Bench, setup: Setup, ridge: float, seed: int) -> Record:
    corpus = bench.corpus
    statistics, times = _summed(_tables(bench, setup, seed, corpus.training))
    with timing(times):
        linear = statistics.solve(ridge)
    right = sum(_right(linear(table), truth) for table, truth, _ in _tables(bench, setup, seed, corpus.test))
    return {"accuracy": right / corpus.test_rows, **times}


def choose(bench: Bench, model: str, units: int) -> tuple[Setup, Record]:
    """Search on a small reservoir, and compare the winner with the authors' settings at full size."""
    if model == "ridge":
        finalists = [Setup(model, 0, None)]
    elif model == "bidirectional":  # So that the direction is the only difference.
        finalists = [choose(bench, "esn", units)[0]._replace(model=model)]
    else:
        finalists = [Setup(model, units, dynamics) for dynamics in _search(bench, model)]
    validations = {each: bench.recorded("validation", validate, each, None) for each in finalists}
    return min(validations.items(), key=lambda pair: pair[1]["loss"])


def _search(bench: Bench, model: str) -> list[Dynamics]:
    """The best of the starting points, and the best of all."""
    fixed = WITHOUT_RECURRENCE if model == "no-recurrence" else {}
    starts = [start._replace(**fixed) for start in slides.STARTS[bench.corpus.name]]
    if bench.label != "bert":  # The authors' input scalings are for BERT's vectors.
        scaling = bench.recorded("scaling", _unit_scaling)["scaling"]
        starts = [start._replace(input_scaling=scaling) for start in starts]
    if len(starts) == 1 and not bench.plan.trials:
        return starts
    rows = SEARCH_ROWS if sum(len(block.texts) for block in bench.corpus.fit) > SEARCH_ROWS else None

    def loss_of(dynamics: Dynamics) -> Any:
        setup = Setup(model, bench.plan.small_units, dynamics)
        return bench.recorded("validation", validate, setup, rows)["loss"]

    losses = {start: loss_of(start) for start in starts}
    for number in range(bench.plan.trials):
        space = {name: each for name, each in _ranges(bench).items() if name not in fixed}
        history = [({name: getattr(each, name) for name in space}, loss) for each, loss in losses.items()]
        dynamics = Dynamics(**values_at(space, propose(space, history, 0, number)), **fixed)
        losses[dynamics] = loss_of(dynamics)
    return [min(starts, key=losses.__getitem__), min(losses, key=losses.__getitem__)]


def _ranges(bench: Bench) -> dict[str, Range]:
    scaling = bench.recorded("scaling", _unit_scaling)["scaling"]
    return {
        "leak_rate": Range(0.02, 1.0, log=True),
        "spectral_radius": Range(0.2, 1.7),
        "input_scaling": Range(scaling / 10, scaling * 30, log=True),
        "bias_scaling": Range(-1.0, 3.0, least=0.0),
    }


def _first_vectors(bench: Bench) -> Floats:
    """(tokens, width): the vectors of the first block of training texts."""
    batch, _ = bench.vectors(bench.corpus.fit[0].texts)
    return np.concatenate(batch.sequences(), dtype=np.float32)


def _unit_scaling(bench: Bench) -> Record:
    """The input scaling a at which W_in u has a variance of 1, which is a² ‖u‖² / 3."""
    mean_square = np.square(_first_vectors(bench), dtype=float).sum(axis=1).mean()
    return {"scaling": float(f"{np.sqrt(3 / mean_square):.3g}")}


def distortion(vectors: Floats, weights: Floats) -> float:
    """The mean squared change that `weights` make to the cosine distance of two vectors, at any scale."""
    return float(np.square(pdist(vectors, "cosine") - pdist(vectors @ weights.T, "cosine")).mean())


def measure_distortion(bench: Bench, units: int, seed: int) -> Record:
    vectors = _first_vectors(bench)
    vectors = vectors[vectors.any(axis=1)]  # A table may give zeros, which have no direction.
    chosen = vectors[np.random.default_rng(0).permutation(len(vectors))[:DISTORTION_TOKENS]]
    reservoir = Reservoir(units, spectral_radius=0, topology="random", random_state=seed)
    return {"error": distortion(chosen, reservoir._draw(chosen.shape[1]).input_weights_)}

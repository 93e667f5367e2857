"""The slides' model and its variants: pooled states, then ridge regression onto 0/1 targets.

The features are `TextClassifier`'s. They stream into a Gram matrix, so memory does not grow with the rows.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from echowell import metrics
from echowell.arrays import Floats, Integers
from echowell.datasets.text_benchmarks import Split
from echowell.readout.accumulators import GramAccumulator
from echowell.readout.calibration import CrossEntropy
from echowell.readout.leave_one_out import DECADES
from echowell.readout.ridge import RidgePath, candidates, choose_ridge
from echowell.reservoir.reservoir import Reservoir
from echowell.runtime import progress
from echowell.runtime.files import write_atomically
from echowell.studies.text import slides
from echowell.studies.text.bench import Bench, Clock, Record, cut, outcome
from echowell.studies.text.slides import Dynamics
from echowell.text.classifier import TextClassifier
from echowell.text.features import TextFeatures
from echowell.tuning.proposals import Range, propose, values_at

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
            reservoir = Reservoir(self.units, connections=connections, dtype="float32")
            reservoir.set_params(**self.dynamics._asdict())
        return TextClassifier(
            **bench.settings,
            max_tokens=bench.max_tokens,
            reservoir=reservoir,
            pooling="last" if self.model == "last" else "mean",
            bidirectional=self.model == "bidirectional",
            ngrams=False,
            random_state=seed,
        )

    def features(self, bench: Bench, seed: int) -> TextFeatures:
        return self.classifier(bench, seed)._settings().draw_features()

    def title(self, bench: Bench) -> str:
        size = f", {self.units:,} units" if self.units else ""
        return f"{slides.TITLES[bench.corpus.name]}: {self.model} on {bench.label}{size}"


class Block(NamedTuple):
    table: Floats
    labels: Integers
    encoder: Clock
    reservoir: Clock


class Pooled:
    """The features of one setup and seed: pooled from the kept token vectors, or kept in their place.

    Token vectors serve any reservoir, but BERT's take 40 GB for all of IMDb. Where the reservoirs are known
    beforehand, one pass of the encoder feeds them all, and only each text's pooled states are kept.
    """

    def __init__(self, bench: Bench, setup: Setup, seed: int) -> None:
        self._bench, self._key, self._features = bench, (setup, seed), setup.features(bench, seed)
        if bench.plan.keep == "features":
            _pool_all(bench)
        else:
            bench.encode()
            _compile(self._features)

    def blocks(self, split: Split, rows: int | None = None) -> Iterator[Block]:
        """The split's blocks, until `rows` are reached."""
        bench = self._bench
        for block in cut(split, rows):
            if bench.plan.keep == "features":
                path = _path(bench, block.texts, self._key)
                table = np.load(path.with_suffix(".npy"))
                encoder, clock = (Clock(**each) for each in json.loads(path.read_bytes()))
            else:
                batch, encoder = bench.vectors(block.texts)
                batch = replace(batch, values=np.array(batch.values, np.float32))
                with (clock := Clock()).running():
                    table = self._features.pooled(batch)
            yield Block(table, bench.corpus.indices([block]), encoder, clock)

    def summed(self, splits: list[Split], rows: int | None = None) -> tuple[GramAccumulator, Clock, Clock]:
        """The statistics of these splits, the encoder's time for them, and the time of all the rest."""
        classes, encoder, clock = len(self._bench.corpus.classes), Clock(), Clock()
        statistics = GramAccumulator.empty(self._features.size, classes, intercept=True)
        for block in (block for split in splits for block in self.blocks(split, rows)):
            encoder.add(block.encoder)
            clock.add(block.reservoir)
            with clock.running():
                statistics.add(block.table, _one_hot(block.labels, self._bench))
        return statistics, encoder, clock


def _foreseen(bench: Bench) -> list[tuple[Setup, int]]:
    """Every setup and seed that a plan of the parts ridge and esn may ask for, when it has no search."""
    plan, starts = bench.plan, slides.STARTS[bench.corpus.name]
    keys = [(Setup("ridge", 0, None), 0)] if "ridge" in plan.parts else []
    if "esn" in plan.parts:
        sizes = [(units, seed) for units in plan.units for seed in range(plan.seeds)]
        sizes += [(plan.small_units, 0)] * (len(starts) > 1)
        keys += [(Setup("esn", units, start), seed) for units, seed in sizes for start in starts]
    return list(dict.fromkeys(keys))


def _pool_all(bench: Bench) -> None:
    corpus, keys = bench.corpus, _foreseen(bench)
    missing = [
        (texts, own)
        for split in corpus.splits
        for texts, _ in cut(split)
        if (own := [key for key in keys if not _path(bench, texts, key).exists()])
    ]
    if not missing:
        return
    features = {(setup, seed): _compile(setup.features(bench, seed)) for setup, seed in keys}
    title = f"{slides.TITLES[corpus.name]}: embedding with {bench.embedding.name}, and pooling"
    with progress.stage(title, len(missing)) as advance:
        for texts, own in missing:
            batch, encoder = bench.embed(texts)
            for key in own:
                with (clock := Clock()).running():
                    table = features[key].pooled(batch)
                path = _path(bench, texts, key)
                np.save(path.with_suffix(".npy"), table)
                # Written last: a block without it counts as missing.
                write_atomically(path, json.dumps([asdict(encoder), asdict(clock)]).encode())
            advance(1)


def _compile(features: TextFeatures) -> TextFeatures:
    """Run the features once, since compiling the kernel is no part of training."""
    features.pooled(features.embedding.embed(["warm"] * 64))
    return features


def _path(bench: Bench, texts: list[str], key: tuple[Setup, int]) -> Path:
    return bench.records.path("features", [bench.identity, texts, key])


def validate(bench: Bench, setup: Setup, rows: int | None = None) -> Record:
    """The best ridge, with its loss and accuracy on the validation rows, after fitting on `rows` others."""
    corpus = bench.corpus
    rows = None if rows is None or rows >= len(corpus.fit.texts) else rows

    def work() -> Record:
        features = Pooled(bench, setup, seed=0)
        with progress.stage(f"{setup.title(bench)}, validating"):
            path = RidgePath.of(statistics := features.summed([corpus.fit], rows)[0])
            tables, labels, _, _ = zip(*features.blocks(corpus.validation, VALIDATION_ROWS), strict=True)
            table, truth = np.concatenate(tables, dtype=float), _one_hot(np.concatenate(labels), bench)

        def scores(ridge: float) -> Floats:
            return statistics.linear(path.weights(ridge))(table)

        # Accuracy on a thousand rows is too coarse to choose by. A label unseen in training has no loss.
        judge = CrossEntropy(truth, truth.sum(axis=1))
        ridge, loss = choose_ridge(candidates(path.scale, DECADES), lambda ridge: judge(scores(ridge)))
        accuracy = metrics.accuracy(truth, metrics.decide(scores(ridge), multilabel=False))
        return {"ridge": ridge, "loss": loss, "accuracy": accuracy}

    return bench.records.get(["validation", bench.key, setup, rows], work)


def train_and_test(bench: Bench, setup: Setup, ridge: float, seed: int) -> Record:
    corpus = bench.corpus

    def work() -> Record:
        features = Pooled(bench, setup, seed)
        with progress.stage(f"{setup.title(bench)}, seed {seed}"):
            statistics, encoder, clock = features.summed(corpus.training)
            with clock.running():
                linear = statistics.solve(ridge)
            tested = features.blocks(corpus.test)
            right = sum(int((linear(block.table).argmax(axis=1) == block.labels).sum()) for block in tested)
        return outcome(right / len(corpus.test.texts), encoder, clock)

    return bench.records.get(["test", bench.key, setup, ridge, seed], work)


def _one_hot(labels: Integers, bench: Bench) -> Floats:
    return np.equal.outer(labels, np.arange(len(bench.corpus.classes))).astype(float)


def choose(bench: Bench, model: str, units: int) -> tuple[Setup, Record]:
    """Search on a small reservoir, and compare the winner with the authors' settings at full size."""
    if model == "ridge":
        finalists = [Setup(model, 0, None)]
    elif model == "bidirectional":  # So that the direction is the only difference.
        finalists = [choose(bench, "esn", units)[0]._replace(model=model)]
    else:
        finalists = [Setup(model, units, dynamics) for dynamics in dict.fromkeys(_search(bench, model))]
    return min(((each, validate(bench, each)) for each in finalists), key=lambda pair: pair[1]["loss"])


def _search(bench: Bench, model: str) -> tuple[Dynamics, Dynamics]:
    """The best of the starting points, and the best of all."""
    fixed = WITHOUT_RECURRENCE if model == "no-recurrence" else {}
    starts = [start._replace(**fixed) for start in slides.STARTS[bench.corpus.name]]
    if bench.label != "bert":  # The authors' input scalings are for BERT's vectors.
        starts = [start._replace(input_scaling=_unit_scaling(bench)) for start in starts]
    if len(starts) == 1 and not bench.plan.trials:
        return starts[0], starts[0]
    losses: dict[Dynamics, float] = {}

    def attempt(dynamics: Dynamics) -> None:
        setup = Setup(model, bench.plan.small_units, dynamics)
        losses[dynamics] = validate(bench, setup, SEARCH_ROWS)["loss"]

    for start in starts:
        attempt(start)
    best_start = min(losses, key=losses.__getitem__)
    for number in range(bench.plan.trials):
        space = {name: each for name, each in _ranges(_unit_scaling(bench)).items() if name not in fixed}
        history = [({name: getattr(each, name) for name in space}, loss) for each, loss in losses.items()]
        attempt(Dynamics(**values_at(space, propose(space, history, 0, number)), **fixed))
    return best_start, min(losses, key=losses.__getitem__)


def _ranges(scaling: float) -> dict[str, Range]:
    return {
        "leak_rate": Range(0.02, 1.0, log=True),
        "spectral_radius": Range(0.2, 1.7),
        "input_scaling": Range(scaling / 10, scaling * 30, log=True),
        "bias_scaling": Range(-1.0, 3.0, least=0.0),
    }


def _unit_scaling(bench: Bench) -> float:
    """The input scaling a at which W_in u has a variance of 1, which is a² ‖u‖² / 3."""

    def work() -> Record:
        vectors = bench.first_vectors()
        return {"scaling": float(f"{np.sqrt(3 / np.square(vectors, dtype=float).sum(axis=1).mean()):.3g}")}

    return float(bench.records.get(["scaling", bench.key], work)["scaling"])


def distortion(vectors: Floats, weights: Floats) -> float:
    """The mean squared change that `weights` make to the cosine distance of two vectors, at any scale."""
    return float(np.square(pdist(vectors, "cosine") - pdist(vectors @ weights.T, "cosine")).mean())


def measure_distortion(bench: Bench, units: int, seed: int) -> float:
    def work() -> Record:
        vectors = bench.first_vectors()
        vectors = vectors[vectors.any(axis=1)]  # A table may give zeros, which have no direction.
        chosen = vectors[np.random.default_rng(0).permutation(len(vectors))[:DISTORTION_TOKENS]]
        reservoir = Reservoir(units, spectral_radius=0, random_state=seed)._draw(chosen.shape[1])
        return {"error": distortion(chosen, reservoir.input_weights_)}

    return float(bench.records.get(["distortion", bench.key, units, seed], work)["error"])

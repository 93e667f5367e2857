"""The pooled states of a data set's texts: from its kept token vectors, or kept in their place.

Token vectors serve any reservoir, but BERT's take 40 GB for all of IMDb. Where the reservoirs are known
beforehand, one pass of the encoder feeds them all, and only what they make of each text is kept.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.datasets.text_benchmarks import Split
from echowell.reservoir.reservoir import Reservoir
from echowell.runtime import progress
from echowell.runtime.files import write_atomically
from echowell.studies.text import slides
from echowell.studies.text.bench import Bench, cut, in_memory
from echowell.studies.text.records import Clock
from echowell.studies.text.slides import Dynamics
from echowell.text.classifier import TextClassifier
from echowell.text.features import TextFeatures

# At the slides' density, the weights of a toy reservoir would form no loop.
FEWEST_CONNECTIONS = 2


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
    """The features of one setup and seed."""

    def __init__(self, bench: Bench, setup: Setup, seed: int) -> None:
        self._bench, self._key, self._features = bench, (setup, seed), setup.features(bench, seed)
        self.size = self._features.size
        if bench.plan.keep == "features":
            _pool_all(bench)
        else:
            bench.encode()
            _compile(self._features)

    def blocks(self, split: Split, rows: int | None = None) -> Iterator[Block]:
        """Until `rows` are reached."""
        bench = self._bench
        for texts, labels in cut(split, rows):
            if bench.plan.keep == "features":
                table = np.load(_path(bench, texts, self._key, ".npy"))
                clocks = json.loads(_path(bench, texts, self._key, ".json").read_bytes())
                encoder, clock = (Clock(**each) for each in clocks)
            else:
                batch, encoder = in_memory(bench.vectors(texts)), bench.encoder_clock(texts)
                with (clock := Clock()).running():
                    table = self._features.pooled(batch)
            yield Block(table, bench.corpus.indices(labels), encoder, clock)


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
        for split in (corpus.fit, corpus.validation, corpus.test)
        for texts, _ in cut(split)
        if (own := [key for key in keys if not _path(bench, texts, key, ".json").exists()])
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
                np.save(_path(bench, texts, key, ".npy"), table)
                # Written last: a block without it counts as missing.
                clocks = json.dumps([asdict(encoder), asdict(clock)])
                write_atomically(_path(bench, texts, key, ".json"), clocks.encode())
            advance(1)


def _compile(features: TextFeatures) -> TextFeatures:
    """Run it once, since compiling the kernel is no part of training."""
    features.pooled(features.embedding.embed(["warm"] * 64))
    return features


def _path(bench: Bench, texts: list[str], key: tuple[Setup, int], suffix: str) -> Path:
    return bench.records.path("features", [bench.identity, texts, key], suffix)

"""One data set under one embedding: its token vectors, computed once and kept on disk with their cost.

`embedding_cache` would hide which pass was the real one, and might drop vectors that are still needed.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from echowell.arrays import Integers
from echowell.datasets.text_benchmarks import Split
from echowell.engine import Batch
from echowell.runtime import progress
from echowell.runtime.files import write_atomically
from echowell.studies.text import slides
from echowell.studies.text.corpus import Corpus
from echowell.studies.text.plan import Plan
from echowell.studies.text.records import Clock, Record, Records
from echowell.text.embeddings import Embedding, cache, open_embedding

# About 70 MB of BERT's vectors. An interruption loses at most one block.
BLOCK_CHARACTERS = 100_000


@dataclass(frozen=True)
class Bench:
    corpus: Corpus
    label: str
    """The embedding, as a key of `plan.EMBEDDINGS`."""
    plan: Plan
    records: Records

    @property
    def settings(self) -> dict[str, Any]:
        return self.plan.embedding_settings(self.label)

    @cached_property
    def embedding(self) -> Embedding:
        return open_embedding(self.settings["embedding"], precision=self.settings["precision"])

    @property
    def max_tokens(self) -> int | None:
        usual = slides.MAX_TOKENS if self.embedding.contextual else None
        return self.plan.max_tokens.get(self.corpus.name, usual)

    @property
    def key(self) -> list[Any]:
        return [self.corpus.digest, self.identity]

    def encode(self) -> Clock:
        """Compute whatever vectors are missing, and give the time that the training rows' took."""
        splits = self.corpus.fit, self.corpus.validation, self.corpus.test
        missing = [each.texts for split in splits for each in cut(split) if not self._has(each.texts)]
        if missing:
            title = f"{slides.TITLES[self.corpus.name]}: embedding with {self.embedding.name}"
            with progress.stage(title, len(missing)) as advance:
                for texts in missing:
                    self._encode(texts)
                    advance(1)
        clock = Clock()
        for each in (block for split in self.corpus.training for block in cut(split)):
            clock.add(self.encoder_clock(each.texts))
        return clock

    def blocks(self, split: Split) -> Iterator[tuple[Batch, Integers]]:
        """Vectors and class indices."""
        return ((self.vectors(texts), self.corpus.indices(labels)) for texts, labels in cut(split))

    def vectors(self, texts: list[str]) -> Batch:
        """Those of one block. They are mapped from the disk, and may be float16."""
        if not self._has(texts):
            self._encode(texts)
        facts = self._facts(texts)
        values = np.load(self._path(texts, ".npy"), mmap_mode="r")
        ids = np.load(self._path(texts, ".ids.npy")) if facts["is_table"] else None
        return Batch.of_lengths(values, facts["lengths"], ids)

    def encoder_clock(self, texts: list[str]) -> Clock:
        return Clock(**self._facts(texts)["clock"])

    def embed(self, texts: list[str]) -> tuple[Batch, Clock]:
        """A real pass of the encoder, and its time."""
        with cache.using(None):
            self.embedding.embed(["warm"])  # Loading the encoder is no part of its pass.
            with (clock := Clock()).running():
                batch = self.embedding.embed(texts, self.max_tokens)
                values: Any = batch.values
                values = np.asarray(values.cpu() if hasattr(values, "cpu") else values)
        return replace(batch, values=values), clock

    @property
    def identity(self) -> list[Any]:
        embedding = self.embedding
        content = embedding.contextual, getattr(embedding, "digest", embedding.name)
        return [content, embedding.width, self.settings["precision"], self.max_tokens, self.plan.device]

    def _path(self, texts: list[str], suffix: str) -> Path:
        return self.records.path("vectors", [self.identity, texts], suffix)

    def _has(self, texts: list[str]) -> bool:
        return self._path(texts, ".json").exists()

    def _facts(self, texts: list[str]) -> Record:
        return dict(json.loads(self._path(texts, ".json").read_bytes()))

    def _encode(self, texts: list[str]) -> None:
        batch, clock = self.embed(texts)
        values = batch.values
        if batch.ids is not None:
            used, ids = np.unique(batch.ids, return_inverse=True)
            values = values[used]
            np.save(self._path(texts, ".ids.npy"), ids)
        # float16 has three more bits than the encoder had, and halves the disk.
        halved = self.settings["precision"] == "bfloat16" and np.abs(values).max() < np.finfo(np.float16).max
        np.save(self._path(texts, ".npy"), values.astype(np.float16) if halved else values)
        # Written last: a block without it counts as missing.
        facts = {"lengths": batch.lengths.tolist(), "is_table": batch.ids is not None, "clock": asdict(clock)}
        write_atomically(self._path(texts, ".json"), json.dumps(facts).encode())


def in_memory(batch: Batch) -> Batch:
    return Batch(np.array(batch.values, np.float32), batch.offsets, batch.ids)


def outcome(accuracy: float, encoder: Clock, rest: Clock) -> Record:
    return {
        "accuracy": accuracy,
        "seconds": encoder.seconds + rest.seconds,
        "cpu_seconds": encoder.cpu_seconds + rest.cpu_seconds,
        "encoder_seconds": encoder.seconds,
        "encoder_cpu_seconds": encoder.cpu_seconds,
    }


def cut(split: Split, rows: int | None = None) -> Iterator[Split]:
    """Its blocks, until `rows` are reached."""
    block_of = np.cumsum([len(text) + 1 for text in split.texts]) // BLOCK_CHARACTERS
    edges = [0, *(np.flatnonzero(np.diff(block_of)) + 1).tolist(), len(block_of)]
    for start, stop in pairwise(edges):
        if rows is not None and start >= rows:
            return
        yield Split(split.texts[start:stop], split.labels[start:stop])

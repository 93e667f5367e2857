"""What every model of the study works with: a data set, its token vectors, and the records on disk.

Each finished piece of work is a small file, so that a run resumes, and a time is measured only once.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.core.fingerprint import fingerprint
from echowell.datasets.text_benchmarks import Split, load_texts
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.runtime import progress
from echowell.runtime.files import write_atomically
from echowell.studies.text import slides
from echowell.studies.text.plan import Plan
from echowell.text.embeddings import Embedding, cache, in_memory, open_embedding

# Raise this when a change to the library changes the results, so that older records are not reused.
RECORD_VERSION = 1
# One training row in this many is held out, as in the authors' search.
FOLDS = 5
# About 70 MB of BERT's vectors. An interruption loses at most one block.
BLOCK_CHARACTERS = 100_000

Record = dict[str, Any]


class NotRecordedError(Exception):
    """The work is not done yet, and this run is to do none."""


@dataclass(frozen=True)
class Records:
    folder: Path
    read_only: bool = False

    def path(self, kind: str, key: Any, suffix: str = ".json") -> Path:
        """`key` is everything that the file's contents depend on."""
        (self.folder / kind).mkdir(parents=True, exist_ok=True)
        return self.folder / kind / f"{fingerprint([RECORD_VERSION, key])[:20]}{suffix}"

    def get(self, key: Any, work: Callable[[], Record]) -> Record:
        path = self.path("records", key)
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(path.read_bytes()))
        if self.read_only:
            raise NotRecordedError
        record = work()
        write_atomically(path, json.dumps(record).encode())
        return record


@dataclass
class Clock:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    """Summed over the threads. Other work on the machine changes it less than it does `seconds`."""

    @contextmanager
    def running(self) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self.add(Clock(time.perf_counter() - wall, time.process_time() - cpu))

    def add(self, other: "Clock") -> None:
        self.seconds += other.seconds
        self.cpu_seconds += other.cpu_seconds


@dataclass(frozen=True)
class Corpus:
    """A data set as the study uses it: in three splits, and cut to size."""

    name: str
    fit: Split
    validation: Split
    test: Split
    rejoins: bool
    """Whether `validation` came out of the training rows, and goes back in once the settings are chosen."""
    caveats: tuple[str, ...]

    @classmethod
    def load(cls, name: str, plan: Plan) -> Self:
        train, validation, test = load_texts(name, plan.data_dir)
        title, caveats, rejoins = slides.TITLES[name], [], validation is None
        fit = train = _sample(train, plan.train_rows.get(name))
        if validation is None:
            fit, validation = _divided(train, FOLDS)
        if test is None:
            test, validation = _divided(validation, 2)
            caveats.append(f"{title} has no test labels here: half of its dev set chose, and half is scored.")
        test = _sample(test, plan.test_rows.get(name))
        if not (len(set(fit.labels)) > 1 and validation.texts and test.texts):
            raise EchowellError(f"{len(train.texts)} rows of {title} are too few to validate on: use more")
        for verb, split, rows in zip(("trained", "tested"), (train, test), slides.ROWS[name], strict=True):
            if len(split.texts) != rows:
                caveats.append(f"{title} was {verb} on {len(split.texts):,} rows; the slides used {rows:,}.")
        if (cut := plan.max_tokens.get(name, slides.MAX_TOKENS)) != slides.MAX_TOKENS:
            caveats.append(f"{title} was cut at {cut} tokens; the authors cut at {slides.MAX_TOKENS}.")
        return cls(name, fit, validation, test, rejoins, tuple(caveats))

    @property
    def training(self) -> list[Split]:
        return [self.fit, self.validation] if self.rejoins else [self.fit]

    @property
    def splits(self) -> list[Split]:
        return [self.fit, self.validation, self.test]

    @property
    def train_rows(self) -> int:
        return sum(len(split.texts) for split in self.training)

    @cached_property
    def classes(self) -> list[str]:
        return sorted({label for split in self.training for label in split.labels})

    @cached_property
    def digest(self) -> str:
        return fingerprint([*self.splits, self.rejoins])

    def indices(self, splits: list[Split]) -> Integers:
        """Each row's class. A label that training never saw gets -1, which no model predicts."""
        places = {label: place for place, label in enumerate(self.classes)}
        return np.array([places.get(label, -1) for split in splits for label in split.labels])


def _number(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def _sample(split: Split, rows: int | None) -> Split:
    """Shuffled by the texts alone, so that TREC's two label sets share an encoder pass, and samples nest."""
    return _take(split, sorted(range(len(split.texts)), key=lambda row: _number(split.texts[row]))[:rows])


def _divided(split: Split, folds: int) -> tuple[Split, Split]:
    held = np.array([_number(text) % folds == 0 for text in split.texts])
    return _take(split, np.flatnonzero(~held).tolist()), _take(split, np.flatnonzero(held).tolist())


def _take(split: Split, rows: list[int]) -> Split:
    return Split([split.texts[row] for row in rows], [split.labels[row] for row in rows])


@dataclass(frozen=True)
class Bench:
    """One data set under one embedding: its token vectors, computed once and kept on disk with their cost.

    `embedding_cache` would hide which pass was the real pass, and might drop vectors that are still needed.
    """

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
        """Compute the vectors that are missing, and give the time that encoding the training rows took."""
        blocks = (texts for split in self.corpus.splits for texts, _ in cut(split))
        if missing := [texts for texts in blocks if not self._path(texts).exists()]:
            title = f"{slides.TITLES[self.corpus.name]}: embedding with {self.embedding.name}"
            with progress.stage(title, len(missing)) as advance:
                for texts in missing:
                    self._encode(texts)
                    advance(1)
        clock = Clock()
        for texts, _ in (block for split in self.corpus.training for block in cut(split)):
            clock.add(Clock(**json.loads(self._path(texts).read_bytes())["clock"]))
        return clock

    def vectors(self, texts: list[str]) -> tuple[Batch, Clock]:
        """A block's vectors, which are mapped from the disk and may be float16, and the encoder's time."""
        if not (path := self._path(texts)).exists():
            self._encode(texts)
        facts, values = json.loads(path.read_bytes()), np.load(path.with_suffix(".npy"), mmap_mode="r")
        ids = np.load(path.with_suffix(".ids.npy")) if facts["is_table"] else None
        return Batch.of_lengths(values, facts["lengths"], ids), Clock(**facts["clock"])

    def first_vectors(self) -> Floats:
        """(tokens, width): the vectors of the first block of training texts."""
        batch, _ = self.vectors(next(cut(self.corpus.fit)).texts)
        return np.concatenate(batch.sequences(), dtype=np.float32)

    def embed(self, texts: list[str]) -> tuple[Batch, Clock]:
        """A real pass of the encoder, and its time."""
        with cache.using(None):
            self.embedding.embed(["warm"])  # Loading the encoder is no part of its pass.
            with (clock := Clock()).running():
                batch = self.embedding.embed(texts, self.max_tokens)
                batch = replace(batch, values=in_memory(batch.values))
        return batch, clock

    @property
    def identity(self) -> list[Any]:
        embedding = self.embedding
        content = embedding.contextual, getattr(embedding, "digest", embedding.name)
        return [content, embedding.width, self.settings["precision"], self.max_tokens, self.plan.device]

    def _path(self, texts: list[str]) -> Path:
        return self.records.path("vectors", [self.identity, texts])

    def _encode(self, texts: list[str]) -> None:
        batch, clock = self.embed(texts)
        path, values = self._path(texts), batch.values
        if batch.ids is not None:
            used, ids = np.unique(batch.ids, return_inverse=True)
            values = values[used]
            np.save(path.with_suffix(".ids.npy"), ids)
        # float16 has three more bits than the encoder had, and halves the disk.
        halved = self.settings["precision"] == "bfloat16" and np.abs(values).max() < np.finfo(np.float16).max
        np.save(path.with_suffix(".npy"), values.astype(np.float16) if halved else values)
        # Written last: a block without it counts as missing.
        facts = {"lengths": batch.lengths.tolist(), "is_table": batch.ids is not None, "clock": asdict(clock)}
        write_atomically(path, json.dumps(facts).encode())


def matching(results: list[Record], **wanted: Any) -> list[Record]:
    return [each for each in results if wanted.items() <= each.items()]


def outcome(accuracy: float, encoder: Clock, rest: Clock) -> Record:
    return {
        "accuracy": accuracy,
        "seconds": encoder.seconds + rest.seconds,
        "cpu_seconds": encoder.cpu_seconds + rest.cpu_seconds,
        "encoder_seconds": encoder.seconds,
        "encoder_cpu_seconds": encoder.cpu_seconds,
    }


def cut(split: Split, rows: int | None = None) -> Iterator[Split]:
    """The split's blocks, until `rows` are reached."""
    block_of = np.cumsum([len(text) + 1 for text in split.texts]) // BLOCK_CHARACTERS
    edges = [0, *(np.flatnonzero(np.diff(block_of)) + 1).tolist(), len(block_of)]
    for start, stop in pairwise(edges):
        if rows is not None and start >= rows:
            return
        yield Split(split.texts[start:stop], split.labels[start:stop])

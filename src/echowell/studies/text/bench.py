"""What every model of the study works with: a data set, its token vectors, and the records on disk.

Each finished piece of work is a small file, so that a run resumes, and a time is measured only once.
"""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from echowell.arrays import Floats, Integers
from echowell.core.fingerprint import fingerprint
from echowell.datasets import load_texts
from echowell.engine import Batch
from echowell.errors import EchowellError
from echowell.runtime import holding
from echowell.runtime.files import write_atomically
from echowell.studies.text import slides
from echowell.studies.text.plan import Plan
from echowell.text.embeddings import cache, in_memory, open_embedding

# Raise this when a change to the library changes the results, so that older records are not reused.
RECORD_VERSION = 1
# One training row in this many is held out, as in the authors' search.
FOLDS = 5
# About 70 MB of BERT's vectors. An interruption loses at most one block.
BLOCK_CHARACTERS = 100_000

Record = dict[str, Any]
Times = Counter[str]
"""Wall and CPU seconds by name. `update` adds to them."""


class NotRecordedError(Exception):
    """The work is not done yet, and this run is to do none."""


class Block(NamedTuple):
    texts: list[str]
    labels: Integers
    """Each row's class. A label that training never saw gets -1, which no model predicts."""


class Corpus:
    """A data set cut to size, as lists of blocks.

    Settings are chosen by training on `fit` and scoring on `validation`. The final model trains on
    `training`, which includes `validation` if that was held out of the training rows.
    """

    def __init__(self, name: str, plan: Plan) -> None:
        train, validation, test = map(_frame, load_texts(name, plan.data_dir))
        title, caveats, is_held_out = slides.TITLES[name], [], validation.empty
        fit = train = train.sort_values("hash", kind="stable")[: plan.most_train_rows.get(name)]
        if is_held_out:
            fit, validation = train[train.hash % FOLDS > 0], train[train.hash % FOLDS == 0]
        if test.empty:
            test, validation = validation[validation.hash % 2 > 0], validation[validation.hash % 2 == 0]
            caveats.append(f"{title} has no test labels here: half of its dev set chose, and half is scored.")
        test = test.sort_values("hash", kind="stable")[: plan.most_test_rows.get(name)]
        if fit.label.nunique() < 2 or validation.empty or test.empty:
            raise EchowellError(f"{len(train)} rows of {title} are too few to validate on: use more")
        for verb, rows, theirs in zip(("trained", "tested"), (train, test), slides.ROWS[name], strict=True):
            if len(rows) != theirs:
                caveats.append(f"{title} was {verb} on {len(rows):,} rows; the slides used {theirs:,}.")
        if (cut := plan.most_tokens.get(name, slides.MAX_TOKENS)) != slides.MAX_TOKENS:
            caveats.append(f"{title} was cut at {cut} tokens; the authors cut at {slides.MAX_TOKENS}.")

        self.name, self.caveats = name, caveats
        self.train_rows, self.test_rows = len(train), len(test)
        self.classes = pd.Index(sorted(set(train.label)))
        splits = fit, validation, test
        self.digest = fingerprint([*((rows.text, rows.label) for rows in splits), is_held_out])
        self.fit, self.validation, self.test = map(self._blocks, splits)
        self.training = self.fit + self.validation if is_held_out else self.fit

    def _blocks(self, rows: pd.DataFrame) -> list[Block]:
        parts = rows.groupby((rows.text.str.len() + 1).cumsum() // BLOCK_CHARACTERS)
        return [Block(list(part.text), self.classes.get_indexer(part.label)) for _, part in parts]


def _frame(split: tuple[list[str], list[str]] | None) -> pd.DataFrame:
    """Rows are shuffled by their text's hash, so samples nest, and TREC's two label sets share vectors."""
    texts, labels = split or ([], [])
    hashes = [int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) for text in texts]
    return pd.DataFrame({"text": texts, "label": labels, "hash": np.array(hashes, np.uint64)})


class Bench:
    """One data set under one embedding, whose `label` is a key of `plan.EMBEDDINGS`.

    Token vectors are computed once, and kept on disk with their cost. `embedding_cache` would hide which
    pass was the real pass, and might drop vectors that are still needed.
    """

    def __init__(self, corpus: Corpus, label: str, plan: Plan) -> None:
        self.corpus, self.label, self.plan = corpus, label, plan
        self.precision = plan.precision if label == "bert" else "float32"
        self.embedding = embedding = open_embedding(plan.embedding(label), precision=self.precision)
        usual = slides.MAX_TOKENS if embedding.contextual else None
        self.max_tokens = plan.most_tokens.get(corpus.name, usual)
        content = embedding.contextual, getattr(embedding, "digest", embedding.name)
        self.identity = [content, embedding.width, self.precision, self.max_tokens, plan.device]
        self.key = [corpus.digest, self.identity]

    def path(self, folder: str, *key: Any) -> Path:
        """A file under `--out`. `key` is everything that its contents depend on."""
        (self.plan.out / folder).mkdir(parents=True, exist_ok=True)
        return self.plan.out / folder / f"{fingerprint([RECORD_VERSION, key])[:20]}.json"

    def recorded(self, name: str, work: Callable[..., Record], *arguments: Any) -> Record:
        """The result of `work(self, *arguments)`, which is read from disk if it was done before."""
        path = self.path("records", name, self.key, *arguments)
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(path.read_bytes()))
        if self.plan.recorded:
            raise NotRecordedError
        record = work(self, *arguments)
        write_atomically(path, json.dumps(record).encode())
        return record

    def embed(self, texts: list[str]) -> tuple[Batch, Times]:
        """A real pass of the encoder, and its time."""
        with holding(cache.CURRENT, None):
            self.embedding.embed(["warm"])  # Loading the encoder is no part of its pass.
            with timing(times := Times()):
                batch = self.embedding.embed(texts, self.max_tokens)
                return replace(batch, values=in_memory(batch.values)), times

    def vectors(self, texts: list[str]) -> tuple[Batch, Times]:
        """As `embed`, but only the first call runs the encoder. The vectors may be float16."""
        if not self.embedding.contextual:  # Looking tokens up again is quick.
            return self.embed(texts)
        path = self.path("vectors", self.identity, texts)
        if not path.exists():
            batch, times = self.embed(texts)
            values = batch.values
            # float16 has three more bits than the encoder had, and halves the disk.
            if self.precision == "bfloat16" and np.abs(values).max() < np.finfo(np.float16).max:
                values = values.astype(np.float16)
            save_array(path, values, {"lengths": batch.lengths.tolist(), "clock": times})
        facts, values = json.loads(path.read_bytes()), np.load(path.with_suffix(".npy"), mmap_mode="r")
        return Batch.of_lengths(values, facts["lengths"]), Times(facts["clock"])


@contextmanager
def timing(times: Times) -> Iterator[None]:
    """Add the time that the block takes. Other work on the machine disturbs the CPU seconds less."""
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    times.update({"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu})


def with_encoder(encoder: Times, rest: Times) -> Times:
    """The sum of the two, with the encoder's part beside it."""
    return encoder + rest + Times({f"encoder_{name}": seconds for name, seconds in encoder.items()})


def save_array(path: Path, values: Floats, facts: Any) -> None:
    """The facts are written last, so the array is whole if `path` exists."""
    np.save(path.with_suffix(".npy"), values)
    write_atomically(path, json.dumps(facts).encode())

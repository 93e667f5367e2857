"""A batch of labelled texts, which a fit passes along, and the quick passes that count and sample them."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from echowell.arrays import Array, Floats
from echowell.core.targets import as_scores, check_class_limit, each_label
from echowell.data.cells import undressed
from echowell.data.examples import spelt
from echowell.errors import EchowellError, tell
from echowell.runtime.shards import Shards
from echowell.text.features import characters

Item = TypeVar("Item", bound=Sequence[Any])
# A shard's features are held at once, and a checkpoint can be written only between shards.
SHARD_ROWS, SHARD_CHARACTERS = 16_384, 1_000_000
# Beyond this many groups, a share of all hashes holds that share of the groups closely enough.
COUNTED_GROUPS = 1000
HELD_GROUPS, FEWEST_GROUPS, LEAST_COPIES = 0.2, 20, 0.1
# The size of a sample: of a table's cells, of near copies, or of the validation rows.
SAMPLED_ROWS = 5000


@dataclass(frozen=True)
class TextBatch:
    texts: list[str]
    labels: list[Any]
    """Each row's label, or a frozenset of its labels."""
    weights: Floats
    groups: Array | None
    """The hash of each row's group."""

    @cached_property
    def keys(self) -> Array:
        """The texts' hashes. Spaces around a text do not count, since a file's cells lose them."""
        return hashes(map(str.strip, self.texts))

    @cached_property
    def entries(self) -> Array:
        """The hashes of the texts with their labels, of which 1, 1.0 and True are the same."""
        labels = (repr(sorted(str(spelt(each)) for each in each_label(own))) for own in self.labels)
        return np.asarray(self.keys ^ hashes(labels))

    @cached_property
    def copies(self) -> Array:
        """The hashes that texts share if they differ only in case, punctuation and such marks as "Re:"."""
        return hashes(map(undressed, self.texts))

    def select(self, indices: Iterable[int]) -> Self:
        rows = list(indices)
        texts, labels = [self.texts[row] for row in rows], [self.labels[row] for row in rows]
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(texts, labels, self.weights[rows], groups)

    def split(self) -> Iterator[Self]:
        """The same rows in one or more batches of a bounded size."""
        for part in bounded(zip(self.texts, range(len(self.texts)), strict=True)):
            yield self.select(index for _, index in part)

    def weighted(self, class_weights: Mapping[Any, float]) -> Self:
        """Each row's weight times the mean weight of its labels. Rows that come to 0 are dropped."""
        batch = self
        if class_weights:
            factors = ([class_weights.get(each, 1.0) for each in each_label(own)] for own in self.labels)
            means = [sum(own) / len(own) if own else 1 for own in factors]
            batch = replace(self, weights=self.weights * means)
        return batch if batch.weights.all() else batch.select(np.flatnonzero(batch.weights))


def hashes(values: Iterable[str]) -> Array:
    """64-bit hashes. Their order is as good as random, and the same however the data is split."""
    digests = (hashlib.blake2b(value.encode(errors="replace"), digest_size=8).digest() for value in values)
    return np.frombuffer(bytearray().join(digests), "<u8")


def bounded(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Gather the items into one or more lists the size of a shard. Each item begins with a text."""
    shard: list[Item] = []
    size = 0
    for item in items:
        if len(shard) >= SHARD_ROWS or size >= SHARD_CHARACTERS:
            yield shard
            shard, size = [], 0
        shard.append(item)
        size += len(item[0])
    yield shard


@dataclass(frozen=True)
class Counts:
    """What the first pass finds out about the rows."""

    rows: int
    characters: int
    labels: Counter[Any]
    multilabel: bool
    groups: Array
    """The smallest of the groups' hashes."""
    digest: bytes
    """The checksum of all the rows. Released checkpoints hold it, so its recipe must never change."""

    @classmethod
    def of(cls, batch: TextBatch, are_scores: bool) -> Self:
        """Of a regressor's scores, only the least and the greatest count as labels."""
        keys, groups = batch.keys, np.empty(0, np.uint64) if batch.groups is None else batch.groups
        counts = Counter(batch.labels)
        names = {label: repr(sorted(map(str, each_label(label)))) for label in counts}
        labels = "".join(map(names.__getitem__, batch.labels)).encode(errors="replace")
        digest = hashlib.sha256(keys.tobytes() + labels + batch.weights.tobytes() + groups.tobytes()).digest()
        if are_scores and (scores := as_scores(batch.labels).tolist()):
            counts = Counter([min(scores), max(scores)])
        if multilabel := any(isinstance(label, frozenset) for label in counts):
            counts = Counter(label for own in batch.labels for label in each_label(own))
        groups = np.unique(groups[batch.weights > 0] if len(groups) else groups)[:COUNTED_GROUPS]
        return cls(len(keys), characters(batch.texts), counts, multilabel, groups, digest)

    def plus(self, other: Self) -> Self:
        check_class_limit(len(labels := self.labels + other.labels))
        return type(self)(
            self.rows + other.rows,
            self.characters + other.characters,
            labels,
            self.multilabel or other.multilabel,
            np.union1d(self.groups, other.groups)[:COUNTED_GROUPS],
            hashlib.sha256(self.digest + other.digest).digest(),
        )

    def last_held_group(self) -> int | None:
        """Groups up to this hash are held out while the settings are chosen."""
        if len(self.groups) == 1:
            raise EchowellError("groups has only one value, so none can be held out: give two or more")
        if len(self.groups) == COUNTED_GROUPS:
            return int(HELD_GROUPS * 2**64)
        return int(self.groups[round(HELD_GROUPS * (len(self.groups) - 1))]) if len(self.groups) else None


def fair_sample(batches: Shards[TextBatch], texts: int | None = None) -> TextBatch:
    """Some thousands of the rows, or so many different `texts`: the same however the data is split."""

    def first(batch: TextBatch) -> TextBatch:
        order = np.unique(batch.keys, return_index=True)[1] if texts else batch.keys.argsort(kind="stable")
        return batch.select(order[: texts or SAMPLED_ROWS])

    def first_of_both(old: TextBatch, new: TextBatch) -> TextBatch:
        weights = np.append(old.weights, new.weights)
        return first(TextBatch(old.texts + new.texts, old.labels + new.labels, weights, None))

    return batches.total(first, first_of_both)


def are_many_copies(groups: int, texts: int) -> bool:
    """Whether so many different texts, in so many groups, must be held out by group."""
    return FEWEST_GROUPS <= groups <= (1 - LEAST_COPIES) * texts


def groups_of_copies(batches: Shards[TextBatch]) -> Array | None:
    """The smallest hashes of the groups of near copies, if a tenth of the different texts are such copies."""

    def first(*pairs: Array) -> Array:
        return np.unique(np.vstack(pairs), axis=0)[:SAMPLED_ROWS]

    pairs = batches.total(lambda batch: first(np.column_stack([batch.copies, batch.keys])), first)
    if not are_many_copies(len(groups := np.unique(pairs[:, 0])), len(pairs)):
        return None
    share = 1 - len(groups) / len(pairs)
    tell(f"{share:.0%} of the texts are near copies of others, and are held out with them")
    return np.asarray(groups[:COUNTED_GROUPS])

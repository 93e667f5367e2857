"""A batch of labelled texts, which a fit passes along, and the first quick pass that counts its labels."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from echowell.arrays import Array, Floats
from echowell.core.targets import as_scores, check_class_limit, each_label
from echowell.errors import EchowellError
from echowell.text.columns import spelt
from echowell.text.features import characters

Item = TypeVar("Item", bound=Sequence[Any])
# A shard's features are held at once, and a checkpoint can be written only between shards.
SHARD_ROWS, SHARD_CHARACTERS = 16_384, 1_000_000
# Beyond this many groups, a share of all hashes holds that share of the groups closely enough.
COUNTED_GROUPS = 1000
HELD_GROUPS = 0.2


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

    def select(self, indices: Iterable[int]) -> Self:
        chosen = list(indices)
        return type(self)(
            [self.texts[index] for index in chosen],
            [self.labels[index] for index in chosen],
            self.weights[chosen],
            None if self.groups is None else self.groups[chosen],
        )

    def split(self) -> Iterator[Self]:
        """The same rows in one or more batches of a bounded size."""
        if len(self.texts) <= SHARD_ROWS and sum(map(len, self.texts[:-1])) < SHARD_CHARACTERS:
            yield self
            return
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
    """Gather the items into lists the size of a shard. Each item is a tuple that begins with a text."""
    shard, size = [], 0
    for item in items:
        shard.append(item)
        size += len(item[0])
        if len(shard) >= SHARD_ROWS or size >= SHARD_CHARACTERS:
            yield shard
            shard, size = [], 0
    if shard:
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
    def of(cls, batch: TextBatch) -> Self:
        keys, groups = batch.keys, np.empty(0, np.uint64) if batch.groups is None else batch.groups
        counts = Counter(batch.labels)
        names = {label: repr(sorted(map(str, each_label(label)))) for label in counts}
        labels = "".join(map(names.__getitem__, batch.labels)).encode(errors="replace")
        digest = hashlib.sha256(keys.tobytes() + labels + batch.weights.tobytes() + groups.tobytes()).digest()
        if multilabel := any(isinstance(label, frozenset) for label in counts):
            counts = Counter(label for own in batch.labels for label in each_label(own))
        groups = np.unique(groups[batch.weights > 0] if len(groups) else groups)[:COUNTED_GROUPS]
        return cls(len(keys), characters(batch.texts), counts, multilabel, groups, digest)

    @classmethod
    def of_scores(cls, batch: TextBatch) -> Self:
        """A regressor's counts, whose only labels are the least and the greatest score."""
        scores = as_scores(batch.labels).tolist()
        return replace(cls.of(batch), labels=Counter([min(scores), max(scores)] if scores else []))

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

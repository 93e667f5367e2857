"""A shard of labelled texts."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from scipy.sparse import csr_array

from echowell.arrays import Array, Floats

Item = TypeVar("Item", bound=Sequence[Any])
# Their features are held at once, and a checkpoint can be written only between shards.
SHARD_ROWS, SHARD_CHARACTERS = 16_384, 1_000_000


@dataclass(frozen=True)
class Rows:
    texts: list[str]
    labels: list[Any]
    """Each is a label, or a frozenset of them."""
    weights: Floats
    groups: Array | None
    """As hashes."""

    @cached_property
    def keys(self) -> Array:
        """The texts' hashes. Spaces around a text do not count, since a file's cells lose them."""
        return hashes(map(str.strip, self.texts))

    def select(self, indices: Iterable[int]) -> Self:
        chosen = list(indices)
        return type(self)(
            [self.texts[index] for index in chosen],
            [self.labels[index] for index in chosen],
            self.weights[chosen],
            None if self.groups is None else self.groups[chosen],
        )

    def split(self) -> Iterator[Self]:
        """Shards of a bounded size, and at least one."""
        if len(self.texts) <= SHARD_ROWS and sum(map(len, self.texts[:-1])) < SHARD_CHARACTERS:
            yield self
            return
        for part in bounded(zip(self.texts, range(len(self.texts)), strict=True)):
            yield self.select(index for _, index in part)

    def targets(self, classes: Array) -> csr_array:
        """(rows, classes): 1 where a row has that label."""
        columns = {label: column for column, label in enumerate(classes)}
        known = {own: [columns[label] for label in each(own) if label in columns] for own in set(self.labels)}
        found = [known[own] for own in self.labels]
        starts = np.cumsum([0, *map(len, found)])
        indices = np.fromiter((column for own in found for column in own), np.int64)
        return csr_array((np.ones(len(indices), np.float32), indices, starts), (len(found), len(classes)))


def each(label: Any) -> Iterable[Any]:
    return label if isinstance(label, frozenset) else (label,)


def hashes(values: Iterable[str]) -> Array:
    """They put rows in an order that is as good as random, and is the same however the data is split."""
    digests = (hashlib.blake2b(value.encode(errors="replace"), digest_size=8).digest() for value in values)
    return np.frombuffer(bytearray().join(digests), "<u8")


def bounded(items: Iterable[Item]) -> Iterator[list[Item]]:
    """The items, each of which begins with a text, a shard at a time."""
    shard, size = [], 0
    for item in items:
        shard.append(item)
        size += len(item[0])
        if len(shard) >= SHARD_ROWS or size >= SHARD_CHARACTERS:
            yield shard
            shard, size = [], 0
    if shard:
        yield shard

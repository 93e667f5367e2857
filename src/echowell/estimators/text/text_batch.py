"""A batch of labelled texts: the one record that a fit passes along, and that a shard holds."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from echowell.arrays import Array, Floats
from echowell.estimators.targets import each_label

Item = TypeVar("Item", bound=Sequence[Any])
# Their features are held at once, and a checkpoint can be written only between shards.
SHARD_ROWS, SHARD_CHARACTERS = 16_384, 1_000_000


@dataclass(frozen=True)
class TextBatch:
    texts: list[str]
    labels: list[Any]
    """Each is a label, or a frozenset of them."""
    weights: Floats
    groups: Array | None
    """The hash of each row's group."""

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
        """The same rows in batches of a bounded size, of which there is at least one."""
        if len(self.texts) <= SHARD_ROWS and sum(map(len, self.texts[:-1])) < SHARD_CHARACTERS:
            yield self
            return
        for part in bounded(zip(self.texts, range(len(self.texts)), strict=True)):
            yield self.select(index for _, index in part)

    def weighted(self, class_weights: Mapping[Any, float]) -> Self:
        """Each row's weight times the mean weight of its labels. Rows that come to 0 are dropped."""
        batch = self
        if class_weights:
            factors = [
                [class_weights.get(each, 1.0) for each in each_label(own)] or [1.0] for own in self.labels
            ]
            batch = replace(self, weights=self.weights * [sum(own) / len(own) for own in factors])
        return batch if batch.weights.all() else batch.select(np.flatnonzero(batch.weights))


def hashes(values: Iterable[str]) -> Array:
    """Sorting by these gives an order that is as good as random, and the same however the data is split."""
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

"""Texts that come again as replies and forwards. They are held out together, or the score would flatter."""

from dataclasses import replace

import numpy as np

from echowell.arrays import Array
from echowell.data.cells import undressed
from echowell.errors import tell
from echowell.runtime.shards import Shards
from echowell.text.batch import COUNTED_GROUPS, TextBatch, hashes

LEAST_COPIES, FEWEST_GROUPS, COUNTED_TEXTS = 0.1, 20, 5000


def grouped(batch: TextBatch) -> TextBatch:
    """With a group for the texts that differ only in case, punctuation and such marks as "Re:"."""
    return replace(batch, groups=hashes(map(undressed, batch.texts)))


def groups_and_keys(batch: TextBatch) -> Array:
    """(rows, 2): the hashes of each row's group, or else of its near copies, and of its text."""
    groups = grouped(batch).groups if batch.groups is None else batch.groups
    return np.column_stack([np.asarray(groups), batch.keys])


def are_many(groups: int, texts: int) -> bool:
    """Whether so many different texts, in so many groups, must be held out by group."""
    return FEWEST_GROUPS <= groups <= (1 - LEAST_COPIES) * texts


def groups_in(batches: Shards[TextBatch]) -> Array | None:
    """The smallest of the groups' hashes, if a tenth of the different texts are near copies."""

    def first(*pairs: Array) -> Array:
        return np.unique(np.vstack(pairs), axis=0)[:COUNTED_TEXTS]

    pairs = batches.total(lambda batch: first(groups_and_keys(batch)), first)
    if not are_many(len(groups := np.unique(pairs[:, 0])), len(pairs)):
        return None
    share = 1 - len(groups) / len(pairs)
    tell(f"{share:.0%} of the texts are near copies of others, and are held out with them")
    return np.asarray(groups[:COUNTED_GROUPS])

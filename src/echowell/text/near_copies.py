"""Texts that come again as replies and forwards. They are held out together, or the score would flatter."""

import re
from dataclasses import replace

import numpy as np

from echowell.arrays import Array
from echowell.errors import tell
from echowell.runtime.shards import Shards
from echowell.text.batch import COUNTED_GROUPS, TextBatch, hashes

# The marks of replies and forwards in several languages, and whatever is no part of a word.
DRESSING = re.compile(r"\b(?:re|fwd?|aw|wg|tr|rv|sv|enc)(?:\[\d+\])? ?:|\W+")
LEAST_COPIES, FEWEST_GROUPS, COUNTED_TEXTS = 0.1, 20, 5000


def grouped(batch: TextBatch) -> TextBatch:
    """With a group for the texts that differ only in case, punctuation and such marks as "Re:"."""
    return replace(batch, groups=hashes(DRESSING.sub("", text.casefold()) for text in batch.texts))


def groups_in(batches: Shards[TextBatch]) -> Array | None:
    """The smallest of the groups' hashes, if a tenth of the different texts are near copies."""
    pairs = batches.total(_pairs, lambda *both: np.unique(np.vstack(both), axis=0)[:COUNTED_TEXTS])
    share = 1 - len(groups := np.unique(pairs[:, 0])) / len(pairs)
    if share < LEAST_COPIES or len(groups) < FEWEST_GROUPS:
        return None
    tell(f"{share:.0%} of the texts are near copies of others, and are held out with them")
    return np.asarray(groups[:COUNTED_GROUPS])


def _pairs(batch: TextBatch) -> Array:
    """The hashes of the group and of the text, for the first few groups."""
    return np.unique(np.column_stack([np.asarray(grouped(batch).groups), batch.keys]), axis=0)[:COUNTED_TEXTS]

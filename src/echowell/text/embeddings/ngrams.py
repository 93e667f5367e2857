"""A text's n-grams, as hashes: each token, its first letters, and the pair and the triple that it ends.

Tokens are split as in `words.split`, but for many texts at once. Saved models depend on these
exact hashes.
"""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from echowell.arrays import Array, Integers
from echowell.text.embeddings import words

BUCKET_BITS = 24
BUCKETS = 2**BUCKET_BITS
# A crude stem, in any language. All runs of four letters did as well, for three times the work.
PREFIX_LETTERS = 4
# How many tokens each of a token's n-grams covers, up to itself.
SPANS = (1, 1, 2, 3)
# The token between texts, so that a pair can say "begins with". No character has this code.
BOUNDARY = 0x110000
SPACE, LETTER, MARK = range(3)
# A number, a code or an e-mail address, from space to space. Some scripts have no spaces.
PERSONAL = re.compile(r"(?<!{0}){0}*[\d@]{0}*".format(rf"[^\s{words.UNSPACED}]"))


def present(texts: Sequence[str], max_tokens: int | None = None) -> csr_array:
    """(texts, BUCKETS): 1 where a text has the n-gram, however often."""
    buckets, counts = by_token(texts, max_tokens)
    is_real = buckets >= 0
    starts = np.append(0, np.cumsum(is_real.sum(axis=1)))[np.append(0, np.cumsum(counts))]
    ones = np.ones(starts[-1], np.float32)
    matrix = csr_array((ones, buckets[is_real], starts.astype(np.int32)), (len(texts), BUCKETS))
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def by_token(texts: Sequence[str], max_tokens: int | None) -> tuple[Integers, Integers]:
    """The buckets of each token's four n-grams, or -1 for none; and each text's number of tokens.

    The boundary after a text counts as one of its tokens.
    """
    whole, prefixes, is_boundary = _tokens(texts)
    if max_tokens is not None:
        index = np.arange(len(whole))
        kept = index - np.maximum.accumulate(np.where(is_boundary, index, 0)) <= max_tokens
        whole, prefixes, is_boundary = whole[kept], prefixes[kept], is_boundary[kept]
    pairs = _mix(_mix(np.roll(whole, 1)) + whole)
    triples = _mix(_mix(np.roll(pairs, 1)) + whole)
    hashes = np.stack([_mix(whole), _mix(~prefixes), pairs, triples], axis=1)
    buckets = (hashes >> np.uint64(64 - BUCKET_BITS)).astype(np.int32)
    buckets[prefixes == 0, 1] = -1
    buckets[np.roll(is_boundary, 1), 3] = -1
    return buckets[1:], np.diff(np.flatnonzero(is_boundary))


def _tokens(texts: Sequence[str]) -> tuple[Array, Array, Array]:
    """Each token's hash, its prefix's hash or 0, and whether it is a boundary between texts."""
    plain = [words.plain(text) for text in texts]
    codes = np.frombuffer(bytearray(" ".join(["", *plain, ""]), "utf-32-le", "surrogatepass"), "<u4")
    kinds = _kinds(codes)
    boundaries = np.cumsum([0, *(len(text) + 1 for text in plain)])
    codes[boundaries], kinds[boundaries] = BOUNDARY, MARK

    begins = (kinds == MARK) | (np.roll(kinds, 1) != LETTER)
    codes, starts = codes[kinds != SPACE], np.flatnonzero(begins[kinds != SPACE])
    lengths = np.diff(starts, append=len(codes))
    places = np.arange(len(codes)) - np.repeat(starts, lengths)
    sums = np.append(np.uint64(0), np.cumsum(_mix(((places << 21) + codes).view(np.uint64))))
    prefixes = sums[starts + np.minimum(lengths, PREFIX_LETTERS)] - sums[starts]
    prefixes[lengths < PREFIX_LETTERS] = 0
    return sums[starts + lengths] - sums[starts], prefixes, codes[starts] == BOUNDARY


def _kinds(codes: Array) -> Array:
    table = np.zeros(codes.max() + 1, np.uint8)
    table[codes] = 1
    for code in np.flatnonzero(table):
        table[code] = SPACE
        if match := words.pattern().match(chr(code)):
            table[code] = LETTER if match["word"] else MARK
    return np.asarray(table[codes])


def _mix(values: Array) -> Array:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return np.asarray(values ^ (values >> np.uint64(31)))

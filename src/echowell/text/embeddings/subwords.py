"""Splitting texts into a pretrained model's own tokens, which are words and pieces of words."""

import math
import re
from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from typing import Any, Self

import numpy as np

from echowell.arrays import Integers

# BERT's English vocabulary, which most English encoders share, has its 1,000 commonest words from "the" on.
THE, LAST_COMMON = 1996, 3000
# It has one token for most words of English, even in tweets, but also for short words of any language. Of the
# benchmarks' English texts, under one in a thousand has so few known words and letters; of the German, 68%.
WORD, NOT_PROSE = re.compile(r"[^\W\d_]{2,}"), re.compile(r"[@#]\w+|\S+[/@]\S+")
KNOWN_WORDS, KNOWN_LETTERS, LONGEST_SHORT_WORD, FEWEST_LETTERS, FEWEST_WORDS = 0.25, 0.3, 3, 10, 4
MOST_FOREIGN, FEWEST_FOREIGN, JUDGED_CHARACTERS = 0.1, 5, 1000


class Pieces:
    """A Hugging Face tokenizer. `opening` and `closing` are the ids that it puts around every text."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        probe = tokenizer.encode("a")
        words = np.flatnonzero(np.array(probe.special_tokens_mask) == 0)
        self.opening, self.closing = probe.ids[: words[0]], probe.ids[words[-1] + 1 :]

    def with_prefix(self, prefix: str) -> Self:
        """A copy that starts every window with `prefix`, whose tokens count as special tokens."""
        prefixed = copy(self)
        prefixed.opening = self.opening + self.tokenizer.encode(prefix.strip(), add_special_tokens=False).ids
        return prefixed

    def windows(self, texts: Sequence[str], size: float, max_tokens: int | None) -> list[list[Integers]]:
        """Each text's token ids, in even windows of at most `size`, with the marks around each window."""
        return [
            self._cut(encoding.ids[:max_tokens], size, self.opening, self.closing, filler=0)
            for encoding in self.tokenizer.encode_batch_fast(_valid(texts), add_special_tokens=False)
        ]

    def whole(self, texts: Sequence[str], max_tokens: int | None) -> list[list[int]]:
        """Each text's token ids as one window."""
        encodings = self.tokenizer.encode_batch_fast(_valid(texts), add_special_tokens=False)
        return [self.opening + each.ids[:max_tokens] + self.closing or [0] for each in encodings]

    def starts(self, text: str, size: float, max_tokens: int | None) -> Integers:
        """For each token of `windows`, a place in the text within its word, or -1 for a special token."""
        offsets = self.tokenizer.encode(_valid([text])[0], add_special_tokens=False).offsets[:max_tokens]
        # Some tokenizers count the space before a word as part of it.
        places = [start + (end - start > 1 and text[start].isspace()) for start, end in offsets]
        marks = [-1] * len(self.opening), [-1] * len(self.closing)
        return np.concatenate(self._cut(places, size, *marks, filler=-1))

    def is_foreign(self, text: str) -> bool | None:
        """For an English tokenizer: whether it knows too few of the words whole. None if they are too few."""
        words = WORD.findall(NOT_PROSE.sub(" ", text[:JUDGED_CHARACTERS]).lower())
        is_term = len(words) < FEWEST_WORDS and all(map(str.isascii, words))  # Such as "Atrial fibrillation".
        if (letters := sum(map(len, words))) < FEWEST_LETTERS or is_term:
            return None
        places = ((len(word), self.tokenizer.token_to_id(word)) for word in words if word.isascii())
        known = [size for size, at in places if at and (size > LONGEST_SHORT_WORD or at < LAST_COMMON)]
        return len(known) <= KNOWN_WORDS * len(words) and sum(known) < KNOWN_LETTERS * letters

    def seem_foreign(self, texts: Sequence[str]) -> bool:
        """Whether a tenth of the texts are foreign."""
        verdicts = [each for each in map(self.is_foreign, texts) if each is not None]
        is_no_chance = sum(verdicts) >= FEWEST_FOREIGN or sum(verdicts) > len(texts) / 2
        return is_no_chance and sum(verdicts) > MOST_FOREIGN * len(verdicts)

    @staticmethod
    def _cut(
        tokens: list[int], size: float, opening: list[int], closing: list[int], filler: int
    ) -> list[Integers]:
        count = max(1, math.ceil(len(tokens) / (size - len(opening) - len(closing))))
        length, longer = divmod(len(tokens), count)
        bounds = [index * length + min(index, longer) for index in range(count + 1)]
        return [
            np.array(opening + tokens[start:stop] + closing or [filler], np.int64)
            for start, stop in pairwise(bounds)
        ]


def _valid(texts: Sequence[str]) -> list[str]:
    """The texts with "?" for each lone surrogate, which the tokenizer would refuse."""
    return [text.encode(errors="replace").decode() for text in texts]

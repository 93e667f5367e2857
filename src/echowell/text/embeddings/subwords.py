"""Splitting texts into a pretrained model's own tokens, which are words and pieces of words."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from itertools import chain, islice, pairwise
from typing import Any, Self

import numpy as np

from echowell.arrays import Integers

UNKNOWN_TOKENS = ("[UNK]", "<unk>")
# A word that takes this many tokens for each of its letters is being spelt out: the model does not know it.
SPELT_OUT, SHORTEST_SPELT_WORD = 0.7, 3
# An English vocabulary has one token for most words of English, even in tweets. Words of under four letters
# are one token in any language. By these limits few English texts seem foreign, and most German ones do.
WORD, NOT_PROSE = re.compile(r"[^\W\d_]{4,}"), re.compile(r"[@#]\w+|\S+[/@]\S+")
LEAST_WHOLE, FEWEST_LETTERS, FEWEST_WORDS = 0.3, 10, 4
MOST_FOREIGN, FEWEST_FOREIGN = 0.1, 5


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
        """Each text's token ids as one window. For a static table this is most of the work, so it is fast."""
        if type(self.tokenizer.pre_tokenizer).__name__ != "BertPreTokenizer":
            return [window.tolist() for (window,) in self.windows(texts, math.inf, max_tokens)]
        # Here no token spans a space, so each distinct word need be tokenised only once.
        split = [text.split(" ") for text in texts]
        distinct = list(set(chain.from_iterable(split)))
        encodings = self.tokenizer.encode_batch_fast(_valid(distinct), add_special_tokens=False)
        ids = {word: encoding.ids for word, encoding in zip(distinct, encodings, strict=True)}.__getitem__
        return [
            [*self.opening, *islice(chain.from_iterable(map(ids, words)), max_tokens), *self.closing] or [0]
            for words in split
        ]

    def starts(self, text: str, size: float, max_tokens: int | None) -> Integers:
        """For each token of `windows`, a place in the text within its word, or -1 for a special token."""
        offsets = self.tokenizer.encode(_valid([text])[0], add_special_tokens=False).offsets[:max_tokens]
        # Some tokenizers count the space before a word as part of it.
        places = [start + (end - start > 1 and text[start].isspace()) for start, end in offsets]
        marks = [-1] * len(self.opening), [-1] * len(self.closing)
        return np.concatenate(self._cut(places, size, *marks, filler=-1))

    def unknown_share(self, texts: Sequence[str]) -> float:
        """The share of words that the model has no token for, or can only spell out."""
        unknown_ids, verdicts = {self.tokenizer.token_to_id(token) for token in UNKNOWN_TOKENS}, []
        encodings = self.tokenizer.encode_batch(_valid(texts), add_special_tokens=False)
        for text, encoding in zip(texts, encodings, strict=True):
            words = defaultdict(list)
            for word, token, offsets in zip(encoding.word_ids, encoding.ids, encoding.offsets, strict=True):
                words[word].append((token, *offsets))
            for tokens in words.values():
                if letters := sum(map(_letters, text[tokens[0][1] : tokens[-1][2]])):
                    spelt = len(tokens) >= max(SHORTEST_SPELT_WORD, SPELT_OUT * letters)
                    verdicts.append(spelt or any(token in unknown_ids for token, *_ in tokens))
        return float(np.mean(verdicts or 0))

    def seem_foreign(self, texts: Sequence[str]) -> bool:
        """For an English tokenizer: whether a tenth of the texts have too few words that it knows whole."""
        verdicts = []
        for text in texts:
            words = WORD.findall(NOT_PROSE.sub(" ", text).lower())
            is_term = text.isascii() and len(text.split()) < FEWEST_WORDS  # Such as "Atrial fibrillation".
            if (letters := sum(map(len, words))) >= FEWEST_LETTERS and not is_term:
                known = (word for word in words if word.isascii() and self.tokenizer.token_to_id(word))
                verdicts.append(sum(map(len, known)) < LEAST_WHOLE * letters)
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


def _letters(character: str) -> int:
    """How many letters a character counts as. A Chinese, Japanese or Korean syllable counts as 2."""
    if character.isalpha():
        return 2 if unicodedata.east_asian_width(character) == "W" else 1
    return unicodedata.category(character) in ("Mn", "Mc")


def _valid(texts: Sequence[str]) -> list[str]:
    """The texts with "?" for each lone surrogate, which the tokenizer would refuse."""
    return [text.encode(errors="replace").decode() for text in texts]

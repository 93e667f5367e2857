"""Each word's part in a score. The parts add up to the score exactly."""

import numpy as np

from echowell import engine
from echowell.arrays import Floats
from echowell.embeddings import ngrams, words
from echowell.engine import Request
from echowell.engine.poolings import shares_by_step
from echowell.models.ngram_model import TINY, NgramModel, columns_of
from echowell.models.text_features import TextFeatures
from echowell.models.text_model import TextModel
from echowell.runtime import limits

# Arrays of steps by units that are held at once, in bytes a cell.
WORKING_BYTES = 40


def explain(model: TextModel, text: str, direction: Floats) -> list[tuple[str, float]]:
    """Each word or mark with its part of one score: the classes' scores times `direction`, summed."""
    found = list(words.pattern().finditer(text))
    linear, max_tokens = model.linear, model.features.max_tokens
    places, parts = (
        model.features.embedding.starts(text, max_tokens),
        _by_step(model.features, text, linear.weights @ direction),
    )
    constant = linear.intercept @ direction
    if model.ngrams:
        own = _by_ngram(model.ngrams, text, max_tokens, direction)
        places, parts = np.concatenate([places, words.starts(text)[:max_tokens], [-1]]), np.append(parts, own)
        constant += model.ngrams.intercept @ direction
    if not found:
        return [("", float(parts.sum() + constant))]

    owners = (
        np.searchsorted([match.start() for match in found], places[places >= 0], side="right") - 1
    ).clip(0)
    totals = np.bincount(owners, parts[places >= 0], len(found)).astype(float)
    # The intercept and the encoder's own marks belong to no word, and are shared by all that were read.
    read = owners.max(initial=0) + 1
    totals[:read] += (constant + parts[places < 0].sum()) / read
    return [(match[0], float(total)) for match, total in zip(found, totals, strict=True)]


def _by_step(features: TextFeatures, text: str, weights: Floats) -> Floats:
    network = features.stack.network
    batch = features.embedding.embed([text], features.max_tokens)
    limits.require_memory(WORKING_BYTES * batch.steps * network.units, "explaining this text", "shorten it")
    parts = np.zeros(batch.steps)
    by_direction = weights.reshape(-1, len(features.pooling), network.units)
    for order, by_pooling in zip((1, -1), by_direction, strict=False):
        inputs = batch if order == 1 else batch.reversed()
        states = engine.run(network, inputs, Request(keep=np.ones(batch.steps, bool))).kept.astype(float)
        states = np.pad(states, ((1, 0), (0, 0)))  # The starting state.
        for pooling, own in zip(features.pooling, by_pooling, strict=True):
            parts += (shares_by_step(pooling, states, network.leak.astype(float)) @ own)[::order]
    return parts


def _by_ngram(model: NgramModel, text: str, max_tokens: int | None, direction: Floats) -> Floats:
    """The part of each token, then of the text's end. An n-gram's is split among the tokens that form it."""
    columns = columns_of(ngrams.by_token([text], max_tokens)[0], model.buckets)
    known, copies = np.unique(columns[columns >= 0], return_counts=True)
    scales = model.scales[known].astype(float)
    credits = scales * (model.weights[known] @ direction) / copies / np.sqrt(max(scales @ scales, TINY))
    parts, end = np.zeros(len(columns)), len(columns) - 1
    for token, kind in np.argwhere(columns >= 0):
        covered = slice(max(0, token + 1 - ngrams.SPANS[kind]), min(token + 1, end))
        covered = covered if covered.start < covered.stop else slice(end, end + 1)
        parts[covered] += credits[np.searchsorted(known, columns[token, kind])] / (
            covered.stop - covered.start
        )
    return parts

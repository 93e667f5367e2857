"""Features that come straight from a text's token vectors, beside the reservoir's.

For each layer that the embedding gives, they are the mean vector at unit length and, from an encoder, each
channel's maximum. The top layer's mean comes first: it is the text's sentence vector.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from echowell.arrays import Floats
from echowell.engine import Batch

TINY = 1e-30


@dataclass(frozen=True)
class DirectFeatures:
    mix: Floats
    """(layers,): each layer's weight in the sum that the reservoir reads."""
    mean_scales: Floats
    """(layers,)"""
    max_scales: Floats
    """(layers,), or empty for no maxima."""
    max_centres: Floats
    """(layers, width), or with no rows. Subtracted, so that a typical maximum adds nothing to a score."""

    @property
    def width(self) -> int:
        return int(self.max_centres.shape[1])

    @property
    def size(self) -> int:
        return self.width * (len(self.mean_scales) + len(self.max_scales))

    def mixed(self, tokens: Batch) -> Batch:
        """The reservoir's input. It stays on the device that the tokens are on."""
        if len(self.mix) == 1:
            return tokens
        layers = tokens.values.reshape(len(tokens.values), -1, self.width)
        first, *others = (layers[:, layer] * factor for layer, factor in enumerate(self.mix.tolist()))
        return replace(tokens, values=sum(others, first))

    def pooled(self, tokens: Batch) -> Floats:
        """(texts, size)"""
        tokens = replace(tokens, values=in_memory(tokens.values))
        sums = self._by_layer(token_sums(tokens))
        blocks = [sums * self._to_unit(sums)]
        if len(self.max_scales):
            maxima = self._by_layer(np.array([own.max(axis=0) for own in tokens.split(tokens.values)]))
            blocks.append((maxima - self.max_centres) * self.max_scales[:, None])
        return np.concatenate(blocks, axis=1, dtype=np.float32).reshape(len(tokens), -1)

    def by_step(self, tokens: Batch, weights: Floats) -> Floats:
        """For one text, each token's part of `pooled(tokens) @ weights`."""
        steps = self._by_layer(in_memory(tokens.values)[tokens.rows(np.arange(tokens.steps))]).astype(float)
        of_means, of_maxima = np.split(weights.reshape(-1, self.width), [len(self.mean_scales)])
        parts: Floats = np.tensordot(steps, of_means * self._to_unit(steps.sum(axis=0)), 2)
        if len(self.max_scales):
            credits = (steps.max(axis=0) - self.max_centres) * self.max_scales[:, None] * of_maxima
            parts += np.bincount(steps.argmax(axis=0).ravel(), credits.ravel(), len(steps))
        return parts

    def _by_layer(self, rows: Floats) -> Floats:
        return rows.reshape(len(rows), -1, self.width)

    def _to_unit(self, sums: Floats) -> Floats:
        lengths = np.linalg.norm(sums, axis=-1, keepdims=True)
        return np.asarray(self.mean_scales[:, None] / np.maximum(lengths, TINY))


def token_sums(tokens: Batch) -> Floats:
    """The sum of each text's vectors."""
    values = in_memory(tokens.values)
    columns = np.arange(tokens.steps) if tokens.ids is None else tokens.ids
    ones = np.ones(tokens.steps, values.dtype)
    return np.asarray(csr_array((ones, columns, tokens.offsets), (len(tokens), len(values))) @ values)


def in_memory(values: Floats) -> Floats:
    """The values as an array. An encoder on a GPU gives a tensor."""
    return values if isinstance(values, np.ndarray) else np.asarray(values.cpu())

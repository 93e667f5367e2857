"""Poolings that the recurrent kernels lack, taken from a bounded block of states at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.network import Network
from echowell.engine.poolings import POOLINGS, Stretch
from echowell.engine.request import Request, Result

# States are held for only this many units times steps at once.
BLOCK_SIZE = 2**19
BLOCK_SEQUENCES = 64


class Tally:
    """The poolings of one sequence, whose states come a stretch at a time."""

    def __init__(self, pooling: tuple[str, ...], length: int, state: Floats) -> None:
        self.state, self.length, self.start = state, length, 0
        self._poolings = [POOLINGS[name] for name in pooling]
        self._totals = [
            np.full(len(state), -np.inf if each.reduction == "max" else 0.0) for each in self._poolings
        ]
        self._above = np.zeros(len(state))
        self._run: Integers | int = 0

    def add(self, states: Floats) -> None:
        stretch = Stretch(np.vstack([self.state, states]), self.length, self.start, self._run)
        for (value, reduction), total in zip(self._poolings, self._totals, strict=True):
            values = value(stretch)
            if reduction == "max":
                np.maximum(total, values.max(axis=0), out=total)
            else:
                total[:] = values[-1] if reduction == "last" else total + values.sum(axis=0)
        self._above += stretch.above.sum(axis=0)
        self.state, self.start, self._run = (
            states[-1].copy(),
            self.start + len(states),
            stretch.runs[-1].copy(),
        )

    def pooled(self) -> Floats:
        divisors = {"last": 1, "max": 1, "mean": self.length, "mean_above": np.maximum(self._above, 1)}
        pairs = zip(self._poolings, self._totals, strict=True)
        return np.concatenate([total / divisors[each.reduction] for each, total in pairs])


def run(
    network: Network, batch: Batch, request: Request, plain: Callable[[Network, Batch, Request], Result]
) -> Result:
    """As `engine.run`, by way of `plain`, which gives the states."""
    shape = len(batch), network.units
    states = np.array(np.zeros(shape) if request.state is None else request.state, network.dtype)
    pooled = np.empty((len(batch), len(request.pooling) * network.units), network.dtype)
    for first in range(0, len(batch), BLOCK_SEQUENCES):
        members: Integers = np.arange(first, min(first + BLOCK_SEQUENCES, len(batch)))
        starts, ends = batch.offsets[members], batch.offsets[members + 1]
        lengths = dict(zip(members, ends - starts, strict=True))
        tallies = {row: Tally(request.pooling, length, states[row]) for row, length in lengths.items()}
        while len(members):
            stops = np.minimum(ends, starts + max(1, BLOCK_SIZE // (network.units * len(members))))
            piece, noise = batch.spans(starts, stops), request.noise
            if noise is not None and starts[0]:  # Or every piece would meet the same noise.
                noise = replace(noise, seed=(*noise.seed, int(starts[0])))
            result = plain(
                network, piece, Request((), np.ones(piece.steps, bool), None, states[members], noise)
            )
            for row, own in zip(members, piece.split(result.kept), strict=True):
                tallies[row].add(own)
            states[members] = result.state
            members, starts, ends = (each[stops < ends] for each in (members, stops, ends))
        pooled[list(tallies)] = [tally.pooled() for tally in tallies.values()]
    if request.keep is not None:
        return replace(plain(network, batch, replace(request, pooling=())), pooled=pooled)
    outputs = network.units if request.readout is None else request.readout.shape[1]
    return Result(states, pooled, np.empty((0, outputs), network.dtype))

"""Runs a batch on the CPU. Long sequences that would leave lanes or cores idle are cut into pieces.

A reservoir that forgets reaches the same state from any start. So a piece starts from the state that a
warm-up over the steps before it reaches, and all the pieces run at once. Each such guess is then checked
against the state in which the piece before it ended. Where they differ by more than rounding, the piece
is run again from the right state, and so on in order.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from echowell.arrays import Booleans, Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.cpu.groups import NARROW_CHANNELS, duration, form_groups, run_uncut
from echowell.engine.cpu.layout import full_lanes
from echowell.engine.network import Network
from echowell.engine.poolings import POOLINGS
from echowell.engine.request import Request, Result
from echowell.runtime import threads

SHORTEST_PIECE = 128
# A sequence is not worth the planning below this many steps, or this many units times steps.
SHORTEST_CUT, SMALLEST_CUT = 1024, 2**19
# Cutting must promise to take at most this share of the time, since seams may fail.
WORTHWHILE = 0.75
# Two states are the same if they differ by at most this many roundings.
SEAM_ROUNDINGS = 32
# The washout is found by a trial of at least this many steps. Other inputs may be forgotten more slowly.
FIRST_TRIAL, MARGIN = 32, 1.3


def run(network: Network, batch: Batch, request: Request) -> Result:
    """`engine.run`, for arguments that have been checked."""
    counts, overlap = _plan(network, batch, request)
    if not overlap:
        return run_uncut(network, batch, request)

    owners, firsts = np.repeat(np.arange(len(batch)), counts), np.cumsum(counts) - counts
    pieces = replace(batch, offsets=_cuts(batch, counts))
    seams = np.setdiff1d(np.arange(len(pieces)), firsts)
    starts = np.zeros((len(pieces), network.units), network.dtype)
    if request.state is not None:
        starts[:] = request.state[owners]
    ends = pieces.offsets[seams]
    begins = np.maximum(ends - overlap, batch.offsets[owners[seams]])
    starts[seams] = run_uncut(network, batch.spans(begins, ends), Request(state=starts[seams])).state

    result = run_uncut(network, pieces, replace(request, state=starts))
    _mend(network, pieces, request, result, starts, seams)
    state = result.state[firsts + counts - 1]
    return Result(state, _join(result.pooled, request.pooling, pieces.lengths, firsts, state), result.kept)


def _plan(network: Network, batch: Batch, request: Request) -> tuple[Integers, int]:
    """How many pieces to cut each sequence into, and the steps of a warm-up: 0 for no cutting."""
    lengths, lanes = batch.lengths, full_lanes(network.dtype)
    longest = lengths.max(initial=0)
    # Noise is drawn in order; and a warm-up would repeat the product that wide inputs spend their time on.
    unsuited = request.noise is not None or batch.channels > NARROW_CHANNELS
    if unsuited or longest < SHORTEST_CUT or longest * network.units < SMALLEST_CUT:
        return lengths, 0
    counts = np.maximum(1, lengths // max(SHORTEST_PIECE, batch.steps // (lanes * threads.available())))
    if counts.max() == 1:
        return counts, 0
    uncut, cut, warm_up_step = (
        duration(form_groups(each, network))
        for each in (lengths, np.diff(_cuts(batch, counts)), np.ones(counts.sum() - len(batch), np.int64))
    )
    # One more for the trial that finds the overlap.
    affordable = min(longest, (WORTHWHILE * uncut - cut) / (warm_up_step + 1))
    return counts, steps_to_forget(network, batch, int(batch.offsets[lengths.argmax()]), int(affordable))


def _cuts(batch: Batch, counts: Integers) -> Integers:
    """The offsets of pieces of nearly equal length."""
    owners = np.repeat(np.arange(len(batch)), counts)
    numbers = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    return np.append(batch.offsets[owners] + batch.lengths[owners] * numbers // counts[owners], batch.steps)


def _mend(
    network: Network, pieces: Batch, request: Request, result: Result, starts: Floats, seams: Integers
) -> None:
    """Run again, in order, each piece that did not start where the previous piece ended."""
    # A unit that is always small may carry a large readout weight, so it is held to its own size.
    unit_sizes = np.nan_to_num(np.abs(result.state), posinf=0).max(axis=0)
    tolerance = SEAM_ROUNDINGS * np.finfo(network.dtype).eps
    keep: Booleans = np.zeros(pieces.steps, bool) if request.keep is None else request.keep
    kept_before = np.append(0, np.cumsum(np.add.reduceat(keep, pieces.offsets[:-1], dtype=np.int64)))
    for piece in seams.tolist():
        right = result.state[piece - 1]
        with np.errstate(invalid="ignore", over="ignore"):
            allowed = tolerance * np.minimum(unit_sizes, np.abs(right).max())
            if (np.abs(starts[piece] - right) <= allowed).all():
                continue
        asked = replace(request, state=right[None], keep=keep[slice(*pieces.offsets[piece : piece + 2])])
        again = run_uncut(network, pieces.part(piece, piece + 1), asked)
        result.state[piece], result.pooled[piece] = again.state[0], again.pooled[0]
        result.kept[kept_before[piece] : kept_before[piece + 1]] = again.kept


def _join(pooled: Floats, names: Sequence[str], lengths: Integers, firsts: Integers, last: Floats) -> Floats:
    """The poolings of whole sequences, from the poolings of their pieces."""
    units = last.shape[1]
    joined = np.empty((len(last), len(names), units), last.dtype)
    for index, name in enumerate(names):
        parts = pooled[:, index * units : (index + 1) * units]
        if (reduction := POOLINGS[name].reduction) == "mean":
            with np.errstate(invalid="ignore", over="ignore"):  # `engine.run` reports an overflow.
                totals = np.add.reduceat(parts * lengths[:, None], firsts)
                joined[:, index] = totals / np.add.reduceat(lengths, firsts)[:, None]
        else:
            joined[:, index] = last if reduction == "last" else np.maximum.reduceat(parts, firsts)
    return joined.reshape(len(last), len(names) * units)


def steps_to_forget(network: Network, batch: Batch, start: int, most: int) -> int:
    """The steps after which two states agree to rounding, or 0 if that is more than `most`.

    Two states are driven from step `start` until their gap is halfway there, in the logarithm. The rest is
    extrapolated. A wrong estimate costs time, not accuracy.
    """
    rounding = math.log(np.finfo(network.dtype).eps)
    states: Floats = np.outer([0, 0.5], np.random.default_rng(0).uniform(-1, 1, network.units))
    elapsed, gap = 0, 0.0
    while (steps := max(FIRST_TRIAL, elapsed // 2)) + elapsed <= most:
        begins = np.full(2, start + elapsed)
        states = run_uncut(network, batch.spans(begins, begins + steps), Request(state=states)).state
        if not np.isfinite(states).all() or not states[0].any():
            break
        with np.errstate(divide="ignore", over="ignore"):
            share = np.abs(states[1] - states[0]).max() / np.abs(states[0]).max()
            earlier, gap, elapsed = gap, max(rounding, float(np.log(share))), elapsed + steps
        if gap <= rounding / 2:
            needed = MARGIN * (elapsed + (gap - rounding) * steps / (earlier - gap))
            return math.ceil(needed) if needed <= most else 0
        if elapsed >= most / 8 and gap > rounding / 2 * elapsed / most:
            break
    return 0

"""How soon a reservoir forgets its starting state, found by trial on the inputs at hand."""

import math

import numpy as np

from echowell.arrays import Floats
from echowell.engine.batch import Batch
from echowell.engine.cpu import uncut
from echowell.engine.network import Network
from echowell.engine.request import Request

FIRST_TRIAL = 32
# Other stretches of the inputs may be forgotten more slowly than the one tried.
MARGIN = 1.3


def steps_to_forget(network: Network, batch: Batch, start: int, most: int) -> int:
    """The steps after which two states agree to rounding, or 0 if that is more than `most`.

    Two states are driven from step `start` until their gap is halfway there, in the logarithm. The rest is
    extrapolated. This is an estimate: a wrong one costs time, not accuracy.
    """
    rounding = math.log(np.finfo(network.dtype).eps)
    states: Floats = np.outer([0, 0.5], np.random.default_rng(0).uniform(-1, 1, network.units))
    elapsed, gap = 0, 0.0
    while (steps := max(FIRST_TRIAL, elapsed // 2)) + elapsed <= most:
        begins = np.full(2, start + elapsed)
        states = uncut.run(network, batch.spans(begins, begins + steps), Request(state=states)).state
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

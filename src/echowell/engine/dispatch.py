"""The entry to the engine: it checks a run's inputs and results, and picks the code that runs it.

The kernels are imported on first use, since Numba takes longer to load than a few texts take to predict.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from echowell.arrays import Floats
from echowell.engine import reference
from echowell.engine.batch import Batch
from echowell.engine.network import Network
from echowell.engine.poolings import IN_RECURRENCE, pool_in_stretches
from echowell.engine.reference import Generated, Loop, Origins, Request, Result
from echowell.engine.windows import Windows, pooled_steps, reference_pool_windows
from echowell.errors import EchowellError
from echowell.runtime import devices, holding

# The reference runs this many steps times units in about 0.1 s. A step costs as much as STEP_UNITS units.
SMALL_RUN, STEP_UNITS = 5_000_000, 1_000
# In that time it runs this many steps times banks of windows. Starting a sequence costs as much as 50 steps.
SMALL_WINDOW_RUN, WINDOW_START_STEPS = 8_000, 50
# For poolings that the kernels lack, states are held for this many units times steps.
BLOCK_SIZE = 2**19
# A GPU waits for the host at every step, so fewer sequences than this at a time stay on the CPU.
FEW_SEQUENCES = 32

_spare_work: ContextVar[list[int] | None] = ContextVar("spare_work", default=None)


@contextmanager
def quick_start() -> Iterator[None]:
    """In this block the reference runs the first `SMALL_RUN` of work, so a short job may need no kernel."""
    with holding(_spare_work, [SMALL_RUN]):
        yield


def run(network: Network, batch: Batch, request: Request) -> Result:
    """Run every sequence of the batch. `reference.run` says what that means."""
    _check_shapes(network, batch, request)
    with np.errstate(over="ignore", invalid="ignore"):
        is_plain = set(request.pooling) <= set(IN_RECURRENCE)
        result = (_run_at_once if is_plain else _run_in_blocks)(network, batch, request)
    overflowed = ~np.isfinite(result.state).all(axis=1) | ~np.isfinite(result.pooled).all(axis=1)
    if overflowed.any():
        raise EchowellError(
            f"the reservoir's state overflowed on sequence {overflowed.argmax()}: scale the inputs down, "
            "or lower spectral_radius if the activation is not tanh"
        )
    if request.readout is not None and not np.isfinite(result.kept).all():
        raise EchowellError("the readout overflowed: scale the inputs down")
    return result


def generate(network: Network, loop: Loop, origins: Origins) -> Generated:
    """Run the closed loop from every origin. `reference.generate` says what that means."""
    if not network.has_kernel:
        return reference.generate(network, loop, origins)

    from echowell.engine.cpu import closed_loop

    return closed_loop.generate(network, loop, origins)


def pool_windows(windows: Windows, batch: Batch) -> Floats:
    """(sequences, poolings, banks, units) in float32, with the poolings in the order of `WINDOW_POOLINGS`.

    This runs on the CPU, whatever the device.
    """
    work = len(windows.widths) * (batch.steps + WINDOW_START_STEPS * len(batch))
    if _spare_work.get() and work <= SMALL_WINDOW_RUN and "numba" not in sys.modules:
        with np.errstate(over="ignore", invalid="ignore"):
            return reference_pool_windows(windows, batch).astype(np.float32)
    from echowell.engine.cpu import windows as compiled

    steps = pooled_steps(windows, batch.lengths[None])
    return compiled.pool_windows(windows, batch, np.arange(len(batch)), *steps)


def _check_shapes(network: Network, batch: Batch, request: Request) -> None:
    """The kernel checks no bounds. Users' mistakes get better messages from the layers above."""
    ids, rows, steps = batch.ids, len(batch.values), batch.steps
    if not (
        batch.channels == network.channels
        and batch.offsets[0] == 0
        and (batch.lengths > 0).all()
        and (rows == steps if ids is None else len(ids) == steps and 0 <= ids.min() <= ids.max() < rows)
        and (request.keep is None or request.keep.shape == (steps,))
        and (request.readout is None or len(request.readout) == network.units)
        and (request.state is None or request.state.shape == (len(batch), network.units))
    ):
        raise EchowellError("the batch or the request does not fit the reservoir")


def _run_at_once(network: Network, batch: Batch, request: Request) -> Result:
    is_narrow = batch.steps < FEW_SEQUENCES * batch.lengths.max() and isinstance(batch.values, np.ndarray)
    if network.has_kernel and (device := devices.current()) is not None and not is_narrow:
        from echowell.engine import gpu

        return gpu.run(network, batch, request, device)
    if spare := _spare_work.get():
        spare[0] -= batch.steps * (network.units + STEP_UNITS)
    is_quicker = spare and spare[0] >= 0 and "echowell.engine.cpu.driver" not in sys.modules
    if is_quicker or not network.has_kernel:
        return reference.run(network, batch, request)
    from echowell.engine.cpu import driver

    return driver.run(network, batch, request)


def _run_in_blocks(network: Network, batch: Batch, request: Request) -> Result:
    """`run`, for poolings that the kernels lack. They are taken from a bounded block of states at a time."""
    shape = len(batch), network.units
    states = np.array(np.zeros(shape) if request.state is None else request.state, network.dtype)
    stride, noise, lengths = max(1, BLOCK_SIZE // network.units), request.noise, batch.lengths

    def stretches() -> Iterator[tuple[int, Floats]]:
        for begin in range(0, batch.steps, stride):
            cuts = batch.offsets.clip(begin, begin + stride)
            rows = np.flatnonzero(np.diff(cuts))
            block, before = batch.spans(cuts[rows], cuts[rows + 1]), states[rows]
            own_noise = replace(noise, seed=(*noise.seed, begin)) if noise and begin else noise
            keep = np.ones(block.steps, bool)
            result = _run_at_once(network, block, Request(keep=keep, state=before, noise=own_noise))
            states[rows] = result.state
            for row, first, later in zip(rows.tolist(), before, block.split(result.kept), strict=True):
                yield row, np.vstack([first, later])

    pooled = np.empty((len(batch), len(request.pooling) * network.units), network.dtype)
    for row, own in groupby(stretches(), itemgetter(0)):
        pooled[row] = pool_in_stretches(request.pooling, lengths[row], map(itemgetter(1), own))
    if request.keep is not None:
        return replace(run(network, batch, replace(request, pooling=())), pooled=pooled)
    outputs = network.units if request.readout is None else request.readout.shape[1]
    return Result(states, pooled, np.empty((0, outputs), network.dtype))

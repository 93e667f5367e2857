"""The entry to the engine: it checks a run's inputs and results, and picks the code that runs it.

The kernels are imported on first use, since Numba takes longer to load than a few texts take to predict.
"""

import sys
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from echowell.arrays import Floats, Integers
from echowell.engine import reference
from echowell.engine.batch import Batch
from echowell.engine.network import Network
from echowell.engine.poolings import IN_RECURRENCE, Tally
from echowell.engine.request import Generated, Loop, Origins, Request, Result
from echowell.engine.windows import Windows, pooled_steps, reference_pool_windows
from echowell.errors import EchowellError, require
from echowell.runtime import devices, holding

# The reference runs this many steps times units in about 0.1 s. A step costs as much as STEP_UNITS units.
SMALL_RUN, STEP_UNITS = 5_000_000, 1_000
# In that time it runs this many steps times banks of windows. Starting a sequence costs as much as 50 steps.
SMALL_WINDOW_RUN, WINDOW_START_STEPS = 8_000, 50
# For poolings that the kernels lack, states are held for this many units times steps, and sequences.
BLOCK_SIZE, BLOCK_SEQUENCES = 2**19, 64

_quick_start = ContextVar("quick_start", default=False)


def quick_start() -> AbstractContextManager[None]:
    """Inside the `with` block, small runs use the reference, so a short-lived process may need no kernel."""
    return holding(_quick_start, True)


def run(network: Network, batch: Batch, request: Request) -> Result:
    """Run every sequence of the batch. `reference.run` says what that means."""
    _check_shapes(network, batch, request)
    if not set(request.pooling) <= set(IN_RECURRENCE):
        result = _run_in_blocks(network, batch, request)
    elif network.has_kernel and (device := devices.current()) is not None:
        require("triton", extra="torch", purpose=f"device={str(device)!r}")
        from echowell.engine.gpu import driver as gpu_driver

        result = gpu_driver.run(network, batch, request, device)
    elif not network.has_kernel or (_quick_start.get() and _is_quicker_without_kernel(network, batch)):
        with np.errstate(over="ignore", invalid="ignore"):
            result = reference.run(network, batch, request)
    else:
        from echowell.engine.cpu import driver

        result = driver.run(network, batch, request)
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
    if _quick_start.get() and work <= SMALL_WINDOW_RUN and "numba" not in sys.modules:
        with np.errstate(over="ignore", invalid="ignore"):
            return reference_pool_windows(windows, batch).astype(np.float32)
    from echowell.engine.cpu import windows as compiled

    steps = pooled_steps(windows, batch.lengths[None])
    return compiled.pool_windows(windows, batch, np.arange(len(batch)), *steps)


def pool_stretches(windows: Windows, sequence: Batch, cuts: Integers) -> tuple[Floats, Integers]:
    """`pool_windows` for each stretch between the `cuts` of one sequence, and its (stretches, banks) windows.

    A window belongs to the stretch that holds its middle. The poolings of a stretch with none are NaN.
    """
    from echowell.engine.cpu import windows as compiled

    starts, stops = pooled_steps(windows, sequence.lengths[None])
    bounds = np.hstack([starts, np.clip(cuts[1:] + windows.widths[:, None] // 2, starts, stops)])
    pooled = compiled.pool_windows(
        windows, sequence, np.zeros(len(cuts) - 1, int), bounds[:, :-1], bounds[:, 1:]
    )
    return pooled, np.diff(bounds).T


def memories_at(windows: Windows, batch: Batch, sequences: Integers, times: Integers) -> Floats:
    """(banks, samples, sources, ORDER): the memories at these (banks, samples) times of these sequences."""
    from echowell.engine.cpu import windows as compiled

    return compiled.memories_at(windows, batch, sequences, times)


def _is_quicker_without_kernel(network: Network, batch: Batch) -> bool:
    is_small = batch.steps * (network.units + STEP_UNITS) <= SMALL_RUN
    return is_small and "echowell.engine.cpu.driver" not in sys.modules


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


def _run_in_blocks(network: Network, batch: Batch, request: Request) -> Result:
    """`run`, for poolings that the kernels lack. They are taken from a bounded block of states at a time."""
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
            result = run(
                network, piece, Request((), np.ones(piece.steps, bool), None, states[members], noise)
            )
            for row, own in zip(members, piece.split(result.kept), strict=True):
                tallies[row].add(own)
            states[members] = result.state
            members, starts, ends = (each[stops < ends] for each in (members, stops, ends))
        pooled[list(tallies)] = [tally.pooled() for tally in tallies.values()]
    if request.keep is not None:
        return replace(run(network, batch, replace(request, pooling=())), pooled=pooled)
    outputs = network.units if request.readout is None else request.readout.shape[1]
    return Result(states, pooled, np.empty((0, outputs), network.dtype))

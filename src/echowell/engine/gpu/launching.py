"""Spreads a chunk of work over the GPU, and launches the kernel."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from echowell.arrays import Integers
from echowell.engine.gpu.kernel import advance
from echowell.engine.gpu.weights import WARP, Weights, send
from echowell.engine.poolings import IN_RECURRENCE

# The widest load that a thread can make.
LANE_BYTES = 16
# From this many weights on, a step takes one multiprocessor longer than a launch takes the host.
SHARED_ENTRIES = 2**19
# All that a thread of the largest tile can have. Left alone, the assembler saves some by waiting for loads.
REGISTERS = 64
# The poolings that need work at every step, and the kernel's arguments for them. "max" is taken in Python.
RUNNING = {name: "largest" if name == "max" else name for name in IN_RECURRENCE if name != "last"}


class Chunk(NamedTuple):
    """The next `counts[i]` steps of each sequence i, one sequence after another. See `kernel.advance`."""

    counts: Integers
    source: Any
    rows: Any
    input_weights: Any
    destinations: Any
    kept: Any


def processors(device: Any) -> int:
    return 1 if device.type == "cpu" else int(torch.cuda.get_device_properties(device).multi_processor_count)


def run_chunk(weights: Weights, chunk: Chunk, state: Any, pools: dict[str, Any]) -> None:
    """Advance `state` and `pools`, which are (sequences, units), and fill `chunk.kept`."""
    device, units, available = state.device, state.shape[1], processors(state.device)
    order = np.argsort(-chunk.counts, kind="stable")[: np.count_nonzero(chunk.counts)]
    # Lanes share the reading of the weights, but are worth having only once every multiprocessor has work.
    lanes = min(1 << ((len(order) - 1) // available).bit_length(), LANE_BYTES // state.element_size())
    groups = -(-len(order) // lanes)
    table = np.zeros((3, groups * lanes), np.int32)
    table[:, : len(order)] = order, (np.cumsum(chunk.counts) - chunk.counts)[order], chunk.counts[order]
    # As views of one tensor their alignments would vary, and Triton compiles again for each.
    sequences, starts, counts = (send(row.copy(), device) for row in table)
    scratch = state.new_empty((groups, 2, units, lanes))
    scratch[:, 0] = state[sequences].view(groups, lanes, units).transpose(1, 2)

    steps, layers = int(chunk.counts.max()), len(weights.layers)
    shares = min(available // groups, -(-units // weights.tile))
    if shares > 1 and len(weights.recurrent) >= SHARED_ENTRIES * layers:
        # A few sequences in a large reservoir. Only the end of a launch makes programs wait for each other.
        spans = [(step, step + 1, layer, layer + 1) for step, layer in product(range(steps), range(layers))]
    else:
        shares, spans = 1, [(0, steps, 0, layers)]

    arguments = weights._asdict() | chunk._asdict() | {RUNNING[name]: pools.get(name) for name in RUNNING}
    arguments |= {"sequences": sequences, "starts": starts, "counts": counts}
    del arguments["tile"]
    for first_step, end_step, first_layer, end_layer in spans:
        advance.launch(
            device,
            (groups, shares),
            **arguments,
            units=units,
            channels=len(weights.input_weights),
            state=state,
            scratch=scratch,
            first_step=first_step,
            end_step=end_step,
            first_layer=first_layer,
            end_layer=end_layer,
            TILE=weights.tile,
            LANES=lanes,
            num_warps=weights.tile // WARP,
            maxnreg=REGISTERS,
            enable_fp_fusion=True,
            num_stages=1,  # Loads must not be moved ahead of the barrier.
        )

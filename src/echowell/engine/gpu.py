"""The engine on a GPU: a Triton kernel that runs many steps in one launch, fed by PyTorch.

A batch runs in parts that fit the memory, and each part in chunks along time.

A program (a block of threads) runs a group of sequences, one in each lane, and shares nothing with other
groups. It goes through a layer a tile at a time, with one thread for each unit of the tile. A thread reads
all lanes of a neighbour in one load, since `scratch` is laid out (groups, 2, units, lanes). That is ordinary
memory, but a group's part is small and is read by one multiprocessor, so it stays in the local cache.

A step reads one half of `scratch` and writes the other, from which it reads only the layers that it has
finished. So the barrier after each layer is the only barrier needed.
"""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import triton.language as tl
from triton.runtime import JITFunction

from echowell.arrays import Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.network import ACTIVATIONS, Network
from echowell.engine.poolings import RUNNING
from echowell.engine.reference import Request, Result
from echowell.errors import EchowellError
from echowell.runtime.devices import send

# What a part's states may take, and a chunk's steps as much again, until the GPU runs out of memory.
# It also keeps the kernel's offsets within 32 bits, without which it would run out of registers.
BUDGET_BYTES = 2**30
# A launch cannot be interrupted, so this bounds the wait after Ctrl-C.
CHUNK_STEPS = 2**14
# The widest load that a thread can make.
LANE_BYTES = 16
# 64 registers are all that a thread of the largest tile can have. Left alone, the assembler saves some by
# waiting for loads. With more stages, loads could be moved ahead of the barrier.
COMPILING = {"maxnreg": 64, "num_stages": 1, "enable_fp_fusion": True}
# The threads in a warp, and the most that a block can have.
WARP, LARGEST_TILE = 32, 1024
TANH, RELU, SIGMOID = (tl.constexpr(ACTIVATIONS.index(name)) for name in ("tanh", "relu", "sigmoid"))
# Weights that a thread fetches at once, to overlap their waits. It divides the usual 10 and 50 connections.
UNROLL = tl.constexpr(5)
TINY_32, TINY_64 = tl.constexpr(2.0**-126), tl.constexpr(2.0**-1022)
SATURATED, HALF_LN2 = tl.constexpr(20.0), tl.constexpr(math.log(2) / 2)


class Weights(NamedTuple):
    """W is cut into tiles of rows, each padded with zeros to its longest row and stored transposed.

    So the threads of a tile read their next weights from consecutive addresses.
    """

    tile: int
    input_weights: Any
    """(channels, units)"""
    layers: Any
    """(layers, 4): the first unit, the end, the first tile and the activation."""
    tile_starts: Any
    """Tile i is rows `tile_starts[i]` to `tile_starts[i + 1]` of `columns` and `recurrent`."""
    columns: Any
    recurrent: Any
    bias: Any
    leak: Any

    @classmethod
    def of(cls, network: Network, device: Any) -> Self:
        tile = min(max(WARP, 1 << (max(network.layer_sizes) - 1).bit_length()), LARGEST_TILE)
        layers: list[tuple[int, ...]] = []
        first_units: list[int] = []
        for (first, end), name in zip(pairwise(network.layer_bounds), network.activations, strict=True):
            layers.append((first, end, len(first_units), ACTIVATIONS.index(name)))
            first_units.extend(range(first, end, tile))

        matrix, unroll = network.recurrent, UNROLL.value
        lengths = np.diff(matrix.indptr)
        widths = -(-np.maximum.reduceat(lengths, first_units) // unroll) * unroll
        tile_starts = np.concatenate([[0], np.cumsum(widths, dtype=np.int64)])
        unit = np.arange(network.units)
        tile_of = np.searchsorted(first_units, unit, side="right") - 1
        row_places = (tile_starts[tile_of] - matrix.indptr[:-1]) * tile + unit - np.take(first_units, tile_of)
        places = np.repeat(row_places, lengths) + np.arange(matrix.nnz) * tile
        # Every step reads all the columns again, so their size counts.
        columns = np.zeros(tile_starts[-1] * tile, np.int16 if network.units <= 2**15 else np.int32)
        recurrent = np.zeros(len(columns), network.dtype)
        columns[places], recurrent[places] = matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz]

        sparse = np.array(layers, np.int32), tile_starts, columns, recurrent
        arrays = network.input_weights.T, *sparse, network.bias, network.leak
        return cls(tile, *(send(array, device) for array in arrays))


def run(network: Network, batch: Batch, request: Request, device: Any) -> Result:
    row_bytes = network.units * network.dtype.itemsize
    # The state, the kernel's two and a copy to fill them; the poolings, apart and side by side.
    sequence_bytes = (4 + 2 * len(request.pooling)) * row_bytes
    # The input, the drive, and a copy while the drive is gathered or the state is fetched.
    step_bytes = batch.channels * network.dtype.itemsize + 2 * row_bytes
    parts: list[tuple[Floats, Floats, Floats]] = []
    done, budget = 0, BUDGET_BYTES
    while done < len(batch):
        stop = min(done + max(1, budget // sequence_bytes), len(batch))
        try:
            parts.append(_run_part(network, batch, request, device, range(done, stop), budget // step_bytes))
            done = stop
        except torch.OutOfMemoryError:
            if budget <= min(sequence_bytes, step_bytes):
                raise EchowellError(
                    f"{device} has too little free memory to run even one sequence through "
                    f"{network.units:,} units: free some, use fewer units, or use device='cpu'"
                ) from None
            steps = int(batch.offsets[stop] - batch.offsets[done])
            budget = min(budget, max((stop - done) * sequence_bytes, steps * step_bytes)) // 2
    return Result(*(parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))))


def _run_part(
    network: Network, batch: Batch, request: Request, device: Any, part: range, most_steps: int
) -> tuple[Floats, Floats, Floats]:
    """The fields of `Result` for these sequences. It can start over, since it changes nothing."""
    weights, noise = Weights.of(network, device), request.noise
    starts, lengths = batch.offsets[part], batch.lengths[part]
    state = weights.leak.new_zeros((len(part), network.units))
    if request.state is not None:
        state.copy_(_floats("the starting states", request.state[part], state))
    names = set(request.pooling) & set(RUNNING)
    pools = {name: torch.full_like(state, -np.inf if name == "max" else 0) for name in names}
    readout = None if request.readout is None else _floats("the readout's weights", request.readout, state)
    generators = [] if noise is None else [noise.generator(each) for each in part]
    keep = np.empty(0) if request.keep is None else request.keep[starts[0] : starts[-1] + lengths[-1]]
    wanted = starts[0] + np.flatnonzero(keep)
    kept = np.empty((len(wanted), network.units if readout is None else readout.shape[1]), network.dtype)

    left = lengths
    while left.any():
        stride = CHUNK_STEPS if left.sum() <= most_steps else most_steps // np.count_nonzero(left)
        counts = np.minimum(left, np.clip(stride, 1, CHUNK_STEPS))
        left = left - counts
        steps = np.repeat(starts + lengths - left - np.cumsum(counts), counts) + np.arange(counts.sum())
        tokens, rows = np.unique(batch.rows(steps), return_inverse=True)  # Each is projected once.
        drives = (_floats("the inputs", batch.values[tokens], state) @ weights.input_weights)[rows]
        if noise is not None:
            # Drawn on the host, so that a seed means the same on every device.
            draws = [noise.draw(*pair) for pair in zip(generators, counts.tolist(), strict=True)]
            drives += _floats("the values of the noise", np.concatenate(draws), state)
        run_chunk(weights, counts, drives, state, pools, keep=len(wanted) > 0)
        if (chosen := np.isin(steps, wanted)).any():
            drives = drives[chosen] if readout is None else drives[chosen] @ readout
            kept[np.searchsorted(wanted, steps[chosen])] = drives.cpu().numpy()
        del drives  # Or two chunks would be held while the next is made.

    for name in names - {"max"}:
        pools[name] /= send(lengths[:, None], device)
    pooled = torch.hstack([state[:, :0], *(pools.get(name, state) for name in request.pooling)])
    return state.cpu().numpy(), pooled.cpu().numpy(), kept


def _floats(name: str, values: Floats | Any, like: Any) -> Any:
    """An array or a tensor, on the device of the tensor `like` and in its precision."""
    given = send(values, like.device) if isinstance(values, np.ndarray) else values.detach()
    there = given.to(like)
    if given.element_size() > there.element_size() and there.isinf().any():
        raise EchowellError(f"{name} are too large for float32: scale them down, or set dtype='float64'")
    return there


def processors(device: Any) -> int:
    return 1 if device.type == "cpu" else int(torch.cuda.get_device_properties(device).multi_processor_count)


def run_chunk(
    weights: Weights, counts: Integers, drives: Any, state: Any, pools: dict[str, Any], *, keep: bool
) -> None:
    """Advance row i of `state` and of `pools` by `counts[i]` steps. See `advance` for the rest."""
    device, units = state.device, state.shape[1]
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    # Lanes share the reading of the weights, but are worth having only once every multiprocessor has work.
    needed = 1 << ((len(order) - 1) // processors(device)).bit_length()
    lanes = min(needed, LANE_BYTES // state.element_size())
    groups = -(-len(order) // lanes)
    table = np.zeros((3, groups * lanes), np.int32)
    table[:, : len(order)] = order, (np.cumsum(counts) - counts)[order], counts[order]
    # As views of one tensor their alignments would vary, and Triton compiles again for each.
    by_lane = [send(row.copy(), device) for row in table]
    scratch = state.new_empty((groups, 2, units, lanes))
    scratch[:, 0] = state[by_lane[0]].view(groups, lanes, units).transpose(1, 2)

    totals = [pools.get(name) for name in RUNNING]
    arguments = *weights[2:], len(weights.layers), units, *by_lane, drives, state, *totals, scratch
    shape = {"KEEP": keep, "TILE": weights.tile, "LANES": lanes, "num_warps": weights.tile // WARP}
    advance.launch(device, (groups,), *arguments, **shape, **COMPILING)


class Kernel(JITFunction):  # type: ignore[misc]
    """Decorates a kernel or its helper, to run compiled on a GPU and interpreted on CPU tensors.

    Triton's own switch is an environment variable that is read on import, so it allows a process only one
    of the two. The price of doing without it: a kernel may call Triton's builtins, but not the functions
    that are kernels themselves, such as `tl.zeros` and `tl.sum`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        # Triton would compile again for every whole number that happens to be 1 or a multiple of 16.
        super().__init__(function, do_not_specialize=["depth", "units"])

    @cached_property
    def _interpreted(self) -> Any:
        from triton.runtime.interpreter import InterpretedFunction

        return InterpretedFunction(self.fn)

    def __call__(self, *arguments: Any) -> Any:
        """Only the interpreter comes here. The compiler reads the source instead."""
        return self._interpreted.rewrite()(*arguments)

    def launch(self, device: Any, grid: tuple[int], *arguments: Any, **options: Any) -> None:
        if device.type == "cpu":
            with np.errstate(all="ignore"):  # An overflow is reported once, by `engine.run`.
                self._interpreted[grid](*arguments, **options)
        else:
            with torch.cuda.device(device):
                self[grid](*arguments, **options)


@Kernel
def tanh(x: tl.tensor) -> tl.tensor:
    """As `engine.cpu.tanh`. The interpreter lacks CUDA's tanh, so tests without a GPU could not check it."""
    size = tl.abs(x)
    size = tl.where(size > SATURATED, SATURATED, size)  # Unlike tl.minimum, this keeps a NaN.
    k = tl.floor(size * (1 / HALF_LN2) + 0.5)
    r = size - k * HALF_LN2
    square = r * r
    if x.dtype == tl.float64:
        s = ((k.to(tl.int32) + 1023).to(tl.int64) << 52).to(tl.float64, bitcast=True)
    else:
        s = ((k.to(tl.int32) + 127) << 23).to(tl.float32, bitcast=True)
    p = r + r * square * (square * (1 / 495) + 4 / 33)
    q_less_one = square * ((square * (1 / 10395) + 2 / 99) * square + 5 / 11)
    less, more = s - 1, s + 1
    numerator = less + (more * p + less * q_less_one)
    denominator = more + (less * p + more * q_less_one)
    # In float32, `/` is an approximation.
    result = numerator / denominator if x.dtype == tl.float64 else tl.div_rn(numerator, denominator)
    return tl.where(x < 0, -result, result)


@Kernel
def advance(
    # The network, as `Weights` describes it.
    layers: tl.tensor,
    tile_starts: tl.tensor,
    columns: tl.tensor,
    recurrent: tl.tensor,
    bias: tl.tensor,
    leak: tl.tensor,
    depth: int,
    units: int,
    # For each lane: its sequence, the place of its first step in the chunk, and its steps, longest first.
    sequences: tl.tensor,
    starts: tl.tensor,
    counts: tl.tensor,
    # (steps, units): W_in u, one sequence after another. With KEEP, each step's state replaces its drive.
    drives: tl.tensor,
    # Each is (sequences, units). What was not asked for is None, and is compiled away.
    state: tl.tensor,
    mean: tl.tensor,
    largest: tl.tensor,
    positive: tl.tensor,
    change: tl.tensor,
    scratch: tl.tensor,
    KEEP: tl.constexpr,
    TILE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    group = tl.program_id(0)
    thread, lane = tl.arange(0, TILE)[:, None], tl.arange(0, LANES)[None, :]
    own = tl.load(sequences + group * LANES + lane) * units
    start = tl.load(starts + group * LANES + lane)
    count = tl.load(counts + group * LANES + lane)
    longest = tl.load(counts + group * LANES)
    scratch += group * 2 * units * LANES

    for step in range(longest):
        live = step < count
        before = (step & 1) * units
        after = units - before
        row = (start + step) * units

        for layer in range(depth):
            first = tl.load(layers + 4 * layer)
            end = tl.load(layers + 4 * layer + 1)
            first_tile = tl.load(layers + 4 * layer + 2)
            activation = tl.load(layers + 4 * layer + 3)

            for tile in range((end - first + TILE - 1) // TILE):
                unit = first + tile * TILE + thread
                real = unit < end
                wanted = real & live
                # Fetched now and used late, since it comes from far. It is read once, so skip the cache.
                drive = tl.load(drives + row + unit, wanted, 0, cache_modifier=".cg")
                rate, offset = tl.load(leak + unit, real, 0), tl.load(bias + unit, real, 0)
                old = tl.load(scratch + (before + unit) * LANES + lane, real, 0)

                total = tl.full((TILE, LANES), 0, scratch.dtype.element_ty)
                first_entry = tl.load(tile_starts + first_tile + tile)
                width = (tl.load(tile_starts + first_tile + tile + 1) - first_entry).to(tl.int32)
                entry = first_entry * TILE + thread
                for _ in range(0, width, UNROLL):
                    for ahead in tl.static_range(UNROLL):
                        column = tl.load(columns + entry + ahead * TILE).to(tl.int32)
                        half = tl.where(column < first, after, before)
                        neighbour = tl.load(scratch + (half + column) * LANES + lane)
                        total += tl.load(recurrent + entry + ahead * TILE) * neighbour
                    entry += UNROLL * TILE

                total += drive + offset
                if activation == TANH:
                    total = tanh(total)
                elif activation == SIGMOID:
                    total = 0.5 + 0.5 * tanh(0.5 * total)
                elif activation == RELU:
                    total = tl.where(total < 0, 0, total)  # Unlike tl.maximum, this keeps a NaN.
                new = (1 - rate) * old + rate * total

                tl.store(scratch + (after + unit) * LANES + lane, new, real)
                tl.store(state + own + unit, new, real & (step == count - 1))
                if KEEP:
                    tl.store(drives + row + unit, new, wanted)
                place = own + unit
                if mean is not None:
                    tl.store(mean + place, tl.load(mean + place, wanted) + new, wanted)
                if largest is not None:
                    tl.store(largest + place, tl.maximum(tl.load(largest + place, wanted), new), wanted)
                if positive is not None:
                    # The CPU takes a denormal as zero, so a state that has decayed must not count here.
                    above = new >= tl.full((), TINY_64 if new.dtype == tl.float64 else TINY_32, new.dtype)
                    tl.store(positive + place, tl.load(positive + place, wanted) + above, wanted)
                if change is not None:
                    tl.store(change + place, tl.load(change + place, wanted) + tl.abs(new - old), wanted)
            tl.debug_barrier()

"""Runs a batch on a GPU: in parts that fit its memory, and each part in chunks along time."""

import weakref
from itertools import pairwise, product
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.gpu.kernel import UNROLL, advance
from echowell.engine.network import ACTIVATIONS, Network
from echowell.engine.poolings import IN_RECURRENCE, POOLINGS
from echowell.engine.request import Request, Result
from echowell.errors import EchowellError

# Up to this many channels are multiplied in the kernel, which saves writing and reading every drive.
NARROW_CHANNELS = 8
# What a part's states may take, and a chunk's steps as much again, until the GPU runs out of memory.
# It also keeps the kernel's offsets within 32 bits, without which it would run out of registers.
BUDGET_BYTES = 2**30
# A launch cannot be interrupted, so this bounds the wait after Ctrl-C.
CHUNK_STEPS = 2**14
# The widest load that a thread can make.
LANE_BYTES = 16
# From this many weights on, a step takes one multiprocessor longer than a launch takes the host.
SHARED_ENTRIES = 2**19
# All that a thread of the largest tile can have. Left alone, the assembler saves some by waiting for loads.
REGISTERS = 64
# The poolings that need work at every step, and the kernel's arguments for them. "max" is taken in Python.
RUNNING = {name: "largest" if name == "max" else name for name in IN_RECURRENCE if name != "last"}
# The threads in a warp, and the most that a block can have.
WARP, LARGEST_TILE = 32, 1024

Steps = slice | Integers


def send(array: np.ndarray, device: Any) -> Any:
    """A tensor that is only to be read: on the CPU it may share the array's memory."""
    plain = array.flags.c_contiguous and array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if plain else array.copy()).to(device)


class Weights(NamedTuple):
    """W is cut into tiles of rows, each padded with zeros to its longest row and stored transposed.

    So the threads of a tile read their next weights from consecutive addresses.
    """

    tile: int
    layers: Any
    """(layers, 4): the first unit, the end, the first tile and the activation."""
    tile_starts: Any
    """Tile i is rows `tile_starts[i]` to `tile_starts[i + 1]` of `columns` and `recurrent`."""
    columns: Any
    recurrent: Any
    input_weights: Any
    """(channels, units)"""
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
        dense = network.input_weights.T, network.bias, network.leak
        return cls(tile, *(send(array, device) for array in (*sparse, *dense)))


class Chunk(NamedTuple):
    """The next `counts[i]` steps of each sequence i, one sequence after another. See `kernel.advance`."""

    counts: Integers
    source: Any
    rows: Any
    input_weights: Any
    destinations: Any
    kept: Any


def run(network: Network, batch: Batch, request: Request, device: Any) -> Result:
    job = _Job(network, batch, request, device)
    done, budget = 0, BUDGET_BYTES
    while done < len(batch):
        part = slice(done, min(done + max(1, budget // job.sequence_bytes), len(batch)))
        steps = int(batch.offsets[part.stop] - batch.offsets[part.start])
        try:
            job.run_part(part, max(1, budget // job.step_bytes))
            done = part.stop
        except torch.OutOfMemoryError:
            if budget <= min(job.sequence_bytes, job.step_bytes):
                raise EchowellError(
                    f"{device} has too little free memory to run even one sequence through "
                    f"{network.units:,} units: free some, use fewer units, or use device='cpu'"
                ) from None
            budget = min(budget, max((part.stop - done) * job.sequence_bytes, steps * job.step_bytes)) // 2
    return job.result


class _Job:
    def __init__(self, network: Network, batch: Batch, request: Request, device: Any) -> None:
        self.network, self.batch, self.request, self.device = network, batch, request, device
        dtype, units = network.dtype, network.units
        self.dtype = getattr(torch, dtype.name)
        self.narrow = request.noise is None and batch.channels <= NARROW_CHANNELS
        self.kept_steps = np.flatnonzero([] if request.keep is None else request.keep)
        outputs = units if request.readout is None else request.readout.shape[1]
        self.result = Result(
            state=np.empty((len(batch), units), dtype),
            pooled=np.empty((len(batch), len(request.pooling) * units), dtype),
            kept=np.empty((len(self.kept_steps), outputs), dtype),
        )
        # The state, the kernel's two and a copy to fill them; the poolings, apart and side by side.
        self.sequence_bytes = (4 + 2 * len(request.pooling)) * units * dtype.itemsize
        wide_arrays = (not self.narrow) + (request.noise is not None) + (request.keep is not None)
        self.step_bytes = (batch.channels + wide_arrays * units) * dtype.itemsize + 2 * np.int32().itemsize

    def run_part(self, part: slice, chunk_size: int) -> None:
        """Fill in these sequences' results. It can start over, since it changes nothing else."""
        request, weights = self.request, resident(self.network, self.device)
        starts, lengths = self.batch.offsets[part], self.batch.lengths[part]
        state = torch.zeros((len(lengths), self.network.units), dtype=self.dtype, device=self.device)
        if request.state is not None:
            state.copy_(self._floats("the starting states", request.state[part]))
        reductions = {name: POOLINGS[name].reduction for name in request.pooling}
        pools = {
            name: torch.full_like(state, -np.inf if reduction == "max" else 0)
            for name, reduction in reductions.items()
            if reduction != "last"
        }
        readout = None if request.readout is None else self._floats("the readout's weights", request.readout)
        noise = request.noise
        generators = [] if noise is None else [noise.generator(each) for each in range(part.start, part.stop)]

        left = lengths
        while left.any():
            stride = CHUNK_STEPS if left.sum() <= chunk_size else chunk_size // np.count_nonzero(left)
            counts = np.minimum(left, np.clip(stride, 1, CHUNK_STEPS))
            steps = _steps(starts + lengths - left, counts)
            chunk = Chunk(counts, *self._inputs(weights, steps, counts, generators), *self._room(steps))
            run_chunk(weights, chunk, state, pools)
            if chunk.kept is not None:
                self._fetch(steps, chunk.kept if readout is None else chunk.kept @ readout)
            del chunk  # Or two would be held while the next is made.
            left = left - counts

        if request.pooling:
            divisor = send(lengths[:, None].astype(self.network.dtype), self.device)
            for name, total in pools.items():
                if reductions[name] == "mean":
                    total /= divisor
            pooled = torch.hstack([pools.get(name, state) for name in request.pooling])
            torch.from_numpy(self.result.pooled[part]).copy_(pooled)
        torch.from_numpy(self.result.state[part]).copy_(state)

    def _inputs(
        self, weights: Weights, steps: Steps, counts: Integers, generators: list[np.random.Generator]
    ) -> tuple[Any, Any, Any]:
        """A chunk's `source`, `rows` and `input_weights`. Each distinct token is projected once."""
        values, ids, noise = self.batch.values, self.batch.ids, self.request.noise
        wanted, rows = (steps if ids is None else ids[steps].astype(np.int64)), None
        if ids is not None and noise is None:
            used = np.zeros(len(values), bool)
            used[wanted] = True
            rows = send((np.cumsum(used, dtype=np.int32) - 1)[wanted], self.device)
            wanted = np.flatnonzero(used)
        source = self._floats("the inputs", values[wanted])
        if not self.narrow:
            source = source @ weights.input_weights
        if noise is not None:
            # Drawn on the host, so that a seed means the same on every device.
            draws = [noise.draw(*pair) for pair in zip(generators, counts.tolist(), strict=True)]
            source += self._floats("the values of the noise", np.concatenate(draws))
        return source, rows, weights.input_weights if self.narrow else None

    def _room(self, steps: Steps) -> tuple[Any, Any]:
        """A chunk's `destinations` and `kept`."""
        if self.request.keep is None or not (keep := self.request.keep[steps]).any():
            return None, None
        kept = torch.empty((int(keep.sum()), self.network.units), dtype=self.dtype, device=self.device)
        return send(np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, -1), self.device), kept

    def _fetch(self, steps: Steps, kept: Any) -> None:
        if isinstance(steps, slice):
            first = np.searchsorted(self.kept_steps, steps.start)
            torch.from_numpy(self.result.kept[first : first + len(kept)]).copy_(kept)
        else:
            assert self.request.keep is not None
            places = np.searchsorted(self.kept_steps, steps[self.request.keep[steps]])
            self.result.kept[places] = kept.cpu().numpy()

    def _floats(self, name: str, values: Floats | Any) -> Any:
        """On the device, in the network's precision. A tensor that is there already stays there."""
        if isinstance(values, np.ndarray):
            return send(checks.narrowed(name, values, self.network.dtype), self.device)
        there = values.detach().to(self.device, self.dtype).contiguous()
        if values.element_size() > there.element_size() and there.isinf().any():
            raise EchowellError(
                f"{name} are too large for {self.network.dtype}: scale them down, or set dtype='float64'"
            )
        return there


def _steps(firsts: Integers, counts: Integers) -> Steps:
    """`counts[i]` steps from each `firsts[i]`: as a slice if there are no gaps, so that nothing is copied."""
    firsts, counts = firsts[counts > 0], counts[counts > 0]
    if np.array_equal(firsts[1:], (firsts + counts)[:-1]):
        return slice(int(firsts[0]), int(firsts[-1] + counts[-1]))
    return np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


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


# For each network, its weights on each device, and copies of its arrays: a reservoir hands out its arrays,
# and edits must reach the GPU as they reach the CPU. The key is an id, since the network itself is pickled.
_resident: dict[int, tuple[list[np.ndarray], dict[Any, Weights]]] = {}


def resident(network: Network, device: Any) -> Weights:
    """The network's weights, kept on the device for as long as the network lives."""
    matrix, key = network.recurrent, id(network)
    arrays = [matrix.data, matrix.indices, matrix.indptr, network.input_weights, network.bias, network.leak]
    if key not in _resident:
        weakref.finalize(network, _resident.pop, key, None)
    if key not in _resident or not all(map(np.array_equal, arrays, _resident[key][0])):
        _resident[key] = [array.copy(order="K") for array in arrays], {}
    _, by_device = _resident[key]
    if device not in by_device:
        by_device[device] = Weights.of(network, device)
    return by_device[device]

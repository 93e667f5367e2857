"""Runs a batch on a GPU: in parts that fit its memory, and each part in chunks along time."""

from typing import Any

import numpy as np
import torch

from echowell import checks
from echowell.arrays import Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.gpu.launching import Chunk, run_chunk
from echowell.engine.gpu.weights import Weights, resident, send
from echowell.engine.network import Network
from echowell.engine.poolings import POOLINGS
from echowell.engine.request import Request, Result
from echowell.errors import EchowellError

# Up to this many channels are multiplied in the kernel, which saves writing and reading every drive.
NARROW_CHANNELS = 8
# What a part's states may take, and a chunk's steps as much again, until the GPU runs out of memory.
# It also keeps the kernel's offsets within 32 bits, without which it would run out of registers.
BUDGET_BYTES = 2**30
# A launch cannot be interrupted, so this bounds the wait after Ctrl-C.
CHUNK_STEPS = 2**14

Steps = slice | Integers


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
            wanted, rows = (
                np.flatnonzero(used),
                send((np.cumsum(used, dtype=np.int32) - 1)[wanted], self.device),
            )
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

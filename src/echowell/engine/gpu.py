"""The engine on a GPU: PyTorch takes one step of many sequences at a time."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from echowell.arrays import Floats, Integers
from echowell.engine.batch import Batch
from echowell.engine.network import Network
from echowell.engine.reference import Request, Result
from echowell.errors import EchowellError
from echowell.runtime.devices import send

# Sequences times units that run at once, until the GPU runs out of memory.
PART_SIZE = 2**25
ACTIVATE: dict[Any, Callable[[Any], Any]] = {
    "tanh": torch.tanh,
    "identity": lambda drive: drive,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
}
# Each takes a running total, and the old and the new states. The CPU takes a denormal number as zero.
POOL: dict[str, Callable[[Any, Any, Any], Any]] = {
    "last": lambda total, old, new: new,
    "mean": lambda total, old, new: total + new,
    "max": lambda total, old, new: torch.maximum(total, new),
    "positive": lambda total, old, new: total + (new >= torch.finfo(new.dtype).tiny),
    "change": lambda total, old, new: total + (new - old).abs(),
}


def run(network: Network, batch: Batch, request: Request, device: Any) -> Result:
    """`reference.run`, in parts that fit the memory. The longest sequences come first."""
    outputs = network.units if request.readout is None else request.readout.shape[1]
    keep = np.zeros(batch.steps, bool) if request.keep is None else request.keep
    widths = network.units, len(request.pooling) * network.units, outputs
    rows = len(batch), len(batch), int(keep.sum())
    result = Result(*(np.empty(shape, network.dtype) for shape in zip(rows, widths, strict=True)))
    places, rest = np.where(keep, np.cumsum(keep) - 1, -1), np.argsort(-batch.lengths, kind="stable")
    size = min(len(batch), max(1, PART_SIZE // network.units))
    while len(rest):
        try:
            _run_part(network, batch, request, rest[:size], places, result, device)
            rest = rest[size:]
        except torch.OutOfMemoryError:
            if not (size := size // 2):
                fault = f"{device} has too little free memory for one sequence and {network.units:,} units"
                raise EchowellError(f"{fault}: free some, use fewer units, or use device='cpu'") from None
    return result


def _run_part(
    network: Network,
    batch: Batch,
    request: Request,
    part: Integers,
    places: Integers,
    result: Result,
    device: Any,
) -> None:
    """Fill in the `result` of these sequences. `places` has each step's row of the kept states, or -1."""
    leak, bias = send(network.leak, device), send(network.bias, device)
    input_weights, recurrent = send(network.input_weights.T, device), network.recurrent.copy().tocoo()
    entries = send(np.array(recurrent.coords, np.int64), device), send(recurrent.data, device)
    weights = torch.sparse_coo_tensor(*entries, recurrent.shape, check_invariants=True).coalesce()
    starts, lengths, noise = batch.offsets[part], batch.lengths[part], request.noise
    state = leak.new_zeros((len(part), network.units))
    if request.state is not None:
        state.copy_(_floats("the starting states", request.state[part], leak))
    totals = {name: torch.full_like(state, -np.inf if name == "max" else 0) for name in request.pooling}
    readout = None if request.readout is None else _floats("the readout's weights", request.readout, leak)
    generators = [noise.generator(each) for each in part.tolist()] if noise else []

    for time in range(lengths[0]):
        live = np.count_nonzero(lengths > time)
        steps, new, old = starts[:live] + time, state[:live], state[:live].clone()
        drive = torch.addmm(bias, _floats("the inputs", batch.values[batch.rows(steps)], leak), input_weights)
        if noise:  # Drawn on the host, so that a seed means the same on every device.
            drawn = np.vstack([noise.draw(each, 1) for each in generators[:live]])
            drive += _floats("the noise's values", drawn, leak)
        for (first, end), activation in zip(pairwise(network.layer_bounds), network.activations, strict=True):
            target = ACTIVATE[activation]((drive + torch.sparse.mm(weights, new.T).T)[:, first:end])
            new[:, first:end].lerp_(target, leak[first:end])
        for name, total in totals.items():
            total[:live] = POOL[name](total[:live], old, new)
        if (wanted := places[steps] >= 0).any():
            kept = new[wanted] if readout is None else new[wanted] @ readout
            result.kept[places[steps[wanted]]] = kept.cpu().numpy()

    result.state[part] = state.cpu().numpy()
    columns = np.hsplit(result.pooled, len(request.pooling) or 1)
    for name, pooled in zip(request.pooling, columns, strict=False):
        pooled[part] = totals[name].cpu().numpy() / (1 if name in ("last", "max") else lengths[:, None])


def _floats(name: str, values: Floats | Any, like: Any) -> Any:
    """An array or a tensor, on the device of the tensor `like` and in its precision."""
    given = send(values, like.device) if isinstance(values, np.ndarray) else values.detach()
    there = given.to(like)
    if given.element_size() > there.element_size() and there.isinf().any():
        raise EchowellError(f"{name} are too large for float32: scale them down, or set dtype='float64'")
    return there

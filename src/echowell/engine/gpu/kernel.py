"""Many steps of the recurrence in one launch.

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
from inspect import signature
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import JITFunction

from echowell.engine.network import ACTIVATIONS

TANH, RELU, SIGMOID = (tl.constexpr(ACTIVATIONS.index(name)) for name in ("tanh", "relu", "sigmoid"))
# Weights that a thread fetches at once, to overlap their waits. It divides the usual 10 and 50 connections.
UNROLL = tl.constexpr(5)
TINY_32, TINY_64 = tl.constexpr(2.0**-126), tl.constexpr(2.0**-1022)
SATURATED, HALF_LN2 = tl.constexpr(20.0), tl.constexpr(math.log(2) / 2)


class Kernel(JITFunction):  # type: ignore[misc]
    """Decorates a kernel or its helper, to run compiled on a GPU and interpreted on CPU tensors.

    Triton's own switch is an environment variable that is read on import, so it allows a process only one
    of the two. The price of doing without it: a kernel may call Triton's builtins, but not the functions
    that are kernels themselves, such as `tl.zeros` and `tl.sum`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        # Triton would compile again for every whole number that happens to be 1 or a multiple of 16.
        numbers = [name for name, given in signature(function).parameters.items() if given.annotation is int]
        super().__init__(function, do_not_specialize=numbers)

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
        p = r + r * square * (square * (1 / 495) + 4 / 33)
        q_less_one = square * ((square * (1 / 10395) + 2 / 99) * square + 5 / 11)
    else:
        s = ((k.to(tl.int32) + 127) << 23).to(tl.float32, bitcast=True)
        p = r + r * square * (1 / 15)
        q_less_one = square * (2 / 5)
    less, more = s - 1, s + 1
    numerator = less + (more * p + less * q_less_one)
    denominator = more + (less * p + more * q_less_one)
    # In float32, `/` is an approximation.
    result = numerator / denominator if x.dtype == tl.float64 else tl.div_rn(numerator, denominator)
    return tl.where(x < 0, -result, result)


@Kernel
def advance(
    # The network, as `driver.Weights` describes it.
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

                new = (1 - rate) * old + rate * _activate(total + drive + offset, activation)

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


@Kernel
def _activate(total: tl.tensor, activation: tl.tensor) -> tl.tensor:
    if activation == TANH:
        total = tanh(total)
    elif activation == SIGMOID:
        total = 0.5 + 0.5 * tanh(0.5 * total)
    elif activation == RELU:
        total = tl.where(total < 0, 0, total)  # Unlike tl.maximum, this keeps a NaN.
    return total

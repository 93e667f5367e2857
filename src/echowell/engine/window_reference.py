"""The specification of window reservoirs, in plain NumPy. The tests hold the fast kernel to it."""

import numpy as np

from echowell.arrays import Floats
from echowell.engine.batch import Batch
from echowell.engine.poolings import pool
from echowell.engine.windows import LEAST_VARIANCE, OF_EXCESS, OF_RIVALS, ORDER, Windows, pooled_steps


def memories(windows: Windows, bank: int, sequence: Floats, steps: int) -> Floats:
    """(steps, sources, ORDER): a bank's memory at each step. The steps may run past the sequence's end."""
    inputs = np.pad(sequence[:, windows.sources[bank]], ((0, steps), (0, 0)))[:steps]
    if windows.memory == "delay":
        lags = np.arange(ORDER) * (windows.widths[bank] // (ORDER - 1))
        return np.stack([np.pad(inputs, ((lag, 0), (0, 0)))[:steps] for lag in lags], axis=2)
    history = [np.zeros((inputs.shape[1], ORDER))]
    for values in inputs:
        history.append(history[-1] + np.c_[history[-1], values] @ windows.legendre_steps[bank].T)
    memory = np.array(history[1:])
    if windows.memory == "contrast":
        variance = np.square(memory[..., 1:]) @ (1 / (2 * np.arange(1, ORDER) + 1))
        memory /= np.sqrt(variance + LEAST_VARIANCE)[..., None]
    return memory


def pool_windows(windows: Windows, batch: Batch) -> Floats:
    """(sequences, poolings, banks, units), with the poolings in the order of `WINDOW_POOLINGS`."""
    starts, stops = pooled_steps(windows, batch.lengths[None])
    pooled = np.empty((len(batch), len(OF_EXCESS + OF_RIVALS), *windows.thresholds.shape))
    for index, sequence in enumerate(batch.sequences()):
        for bank, thresholds in enumerate(windows.thresholds):
            memory = memories(windows, bank, sequence, stops[bank, index])[starts[bank, index] :]
            states = np.tensordot(memory, windows.mixes[bank], 2)
            excess = states[:, : len(thresholds)] - thresholds
            states, excess = (np.pad(each, ((1, 0), (0, 0))) for each in (states, excess))
            pooled[index, :, bank] = [
                *(pool(name, excess) for name in OF_EXCESS),
                *(pool(name, states)[: len(thresholds)] for name in OF_RIVALS),
            ]
    return pooled

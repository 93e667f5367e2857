"""Intrinsic plasticity (Schrauwen et al., 2008), in batch form.

Each unit gets a gain g and a shift c, so that y = tanh(g n + c) of its net input n is as close as it can
be to a Gaussian of mean 0 and standard deviation s. That is, they minimise

    mean(y² / 2s² - log(1 - y²)) - log g

and are then folded into the weights. Changing one unit changes the others' inputs, hence the rounds.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from echowell import engine
from echowell.arrays import Floats
from echowell.engine import Batch, Network, Request

SAMPLE_STEPS = 2000
ROUNDS, DESCENT_STEPS = 8, 10
# A unit whose input varies by less than this has nothing to adapt to.
SILENT = 1e-9


def adapt(network: Network, batch: Batch, spread: float) -> Network:
    sample = batch.head(SAMPLE_STEPS)
    for _ in range(ROUNDS):
        states = engine.run(network, sample, Request(keep=np.ones(sample.steps, bool))).kept
        previous = np.roll(states, 1, axis=0)
        previous[sample.offsets[:-1]] = 0
        net = previous @ network.recurrent.T + sample.values @ network.input_weights.T + network.bias
        gain, shift = (values.astype(network.dtype) for values in _best_gain_and_shift(net, spread))
        network = replace(
            network,
            recurrent=csr_array(diags_array(gain) @ network.recurrent),
            input_weights=gain[:, None] * network.input_weights,
            bias=gain * network.bias + shift,
        )
    return network


def _best_gain_and_shift(net: Floats, spread: float) -> tuple[Floats, Floats]:
    mean, deviation = net.mean(axis=0), net.std(axis=0)
    active = deviation > SILENT
    deviation = np.where(active, deviation, 1)
    standard = (net - mean) / deviation
    # Start from the answer for a linear unit, and step by the inverse of the curvature there.
    gain, shift = np.full(len(mean), spread), np.zeros(len(mean))
    rate = 1 / (2 + 1 / spread**2)
    for _ in range(DESCENT_STEPS):
        y = np.tanh(gain * standard + shift)
        slope = y * (1 - y**2) / spread**2 + 2 * y
        gain -= rate / 2 * ((slope * standard).mean(axis=0) - 1 / gain)
        shift -= rate * slope.mean(axis=0)
    gain = np.where(active, gain / deviation, 1)
    return gain, np.where(active, shift - gain * mean, 0)

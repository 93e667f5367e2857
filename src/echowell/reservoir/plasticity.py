"""Intrinsic plasticity (Schrauwen et al., 2008), in batch form.

Each unit gets a gain g and a shift c, so that y = tanh(g n + c) of its net input n is as close as it can
be to a Gaussian of mean 0 and standard deviation s. So g and c minimise

    mean(y² / 2s² - log(1 - y²)) - log g

and are then folded into the weights. Changing one unit changes the others' inputs, hence the rounds.
Where the units mostly hear each other, a whole step overshoots and saturates them. So a step is kept only
if the network that it gives does better, and is halved if not.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from echowell import engine
from echowell.arrays import Floats
from echowell.engine import Batch, Network, Request

SAMPLE_STEPS = 2000
MOST_ROUNDS, DESCENT_STEPS = 40, 10
# A step that changes the loss by less than this is the last.
SETTLED = 1e-4
# A unit whose input varies by less than this has nothing to adapt to.
SILENT = 1e-9


def adapt(network: Network, batch: Batch, spread: float) -> Network:
    sample = batch.head(SAMPLE_STEPS)
    net, step = _net_inputs(network, sample), 1.0
    loss = _loss(net, spread)
    for _ in range(MOST_ROUNDS):
        trial = _moved(network, net, spread, step)
        trial_net = _net_inputs(trial, sample)
        change = _loss(trial_net, spread) - loss
        if change < 0:
            network, net, loss, step = trial, trial_net, loss + change, min(1.0, 1.5 * step)
        else:
            step /= 2
        if abs(change) < SETTLED:
            break
    return network


def _net_inputs(network: Network, sample: Batch) -> Floats:
    states = engine.run(network, sample, Request(keep=np.ones(sample.steps, bool))).kept
    previous = np.roll(states, 1, axis=0)
    previous[sample.offsets[:-1]] = 0
    net: Floats = previous @ network.recurrent.T + sample.values @ network.input_weights.T + network.bias
    return net


def _loss(net: Floats, spread: float) -> float:
    """The loss above, with the spread of a unit's net input standing for its gain."""
    y = np.tanh(net)
    # -log(1 - y²), in a form that stays finite where y rounds to 1.
    saturation = 2 * (np.abs(net) - np.log1p(np.abs(y)))
    return float((y**2 / (2 * spread**2) + saturation).mean() - np.log(net.std(axis=0) + SILENT).mean())


def _moved(network: Network, net: Floats, spread: float, step: float) -> Network:
    """The network with each unit's gain and mean input moved the share `step` of the way to their best."""
    mean, (best_gain, best_shift) = net.mean(axis=0), _best_gain_and_shift(net, spread)
    gain = best_gain**step
    shift = step * ((best_gain - 1) * mean + best_shift) - (gain - 1) * mean
    gain, shift = gain.astype(network.dtype), shift.astype(network.dtype)
    return replace(
        network,
        recurrent=csr_array(diags_array(gain) @ network.recurrent),
        input_weights=gain[:, None] * network.input_weights,
        bias=gain * network.bias + shift,
    )


def _best_gain_and_shift(net: Floats, spread: float) -> tuple[Floats, Floats]:
    mean, deviation = net.mean(axis=0), net.std(axis=0)
    active = deviation > SILENT
    deviation = np.where(active, deviation, 1)
    standard = ((net - mean) / deviation).astype(np.float32)  # Exact enough, and several times as fast.
    # Start from the answer for a linear unit, and step by the inverse of the curvature there.
    gain, shift = np.full(len(mean), spread, np.float32), np.zeros(len(mean), np.float32)
    rate = 1 / (2 + 1 / spread**2)
    for _ in range(DESCENT_STEPS):
        y = np.tanh(gain * standard + shift)
        slope = y * (1 - y**2) / spread**2 + 2 * y
        gain -= rate / 2 * ((slope * standard).mean(axis=0) - 1 / gain)
        shift -= rate * slope.mean(axis=0)
    gain = np.where(active, gain / deviation, 1)
    return gain, np.where(active, shift - gain * mean, 0)

"""The specification of the engine, in plain NumPy. The tests hold the fast kernel to it."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from echowell.arrays import Floats
from echowell.engine.batch import Batch
from echowell.engine.network import Network, OwnStep
from echowell.engine.poolings import pool
from echowell.engine.request import Generated, Loop, Origins, Request, Result

ACTIVATE: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "identity": lambda drive: drive,
    "relu": lambda drive: np.maximum(drive, 0),
    "sigmoid": lambda drive: 0.5 + 0.5 * np.tanh(0.5 * drive),
}


def step(network: Network, state: Floats, drive: Floats, inputs: Floats) -> Floats:
    """The next state. `drive` is W_in u + b with any noise, and `inputs` is u."""
    state = state.copy()
    for bounds, activation in zip(pairwise(network.layer_bounds), network.activations, strict=True):
        layer, target = slice(*bounds), network.recurrent @ state + drive
        if isinstance(activation, OwnStep):  # Its layer's weights are all 0, so this adds it to the noise.
            target[layer] += activation(state[layer], inputs)
        else:
            target = (activation if callable(activation) else ACTIVATE[activation])(target)
        state[layer] = inputs = ((1 - network.leak) * state + network.leak * target)[layer]
    return state


def run(network: Network, batch: Batch, request: Request) -> Result:
    histories = []
    for index, inputs in enumerate(batch.sequences()):
        drives = inputs @ network.input_weights.T + network.bias
        if request.noise is not None:
            drives += request.noise.draw(request.noise.generator(index), len(inputs))
        states = [np.zeros(network.units, network.dtype) if request.state is None else request.state[index]]
        for drive, row in zip(drives, inputs, strict=True):
            states.append(step(network, states[-1], drive, row))
        histories.append(np.array(states))

    pooled = np.array([[pool(name, states) for name in request.pooling] for states in histories])
    every_state = np.concatenate([states[1:] for states in histories])
    kept = every_state[:0] if request.keep is None else every_state[request.keep]
    return Result(
        state=np.array([states[-1] for states in histories]),
        pooled=pooled.reshape(len(batch), -1),
        kept=kept if request.readout is None else kept @ request.readout,
    )


def generate(network: Network, loop: Loop, origins: Origins) -> Generated:
    outputs, clipped, states = [], [], []
    for state, recent, known in zip(origins.state, origins.recent, origins.known, strict=True):
        for inputs in known:
            z = np.concatenate([recent.ravel(), inputs])
            fed = z @ loop.feedback
            state = step(network, state, network.input_weights @ fed + network.bias, fed)
            products = np.append(z, 1)[loop.products].prod(axis=1)
            change = np.concatenate([state, z, products]) @ loop.weights + loop.intercept
            held = np.clip(change, *loop.bounds)
            outputs.append(z @ loop.level + held)
            clipped.append((held != change).any())
            recent = np.vstack([recent[1:], outputs[-1]])
        states.append(state)
    shape = origins.known.shape[:2]
    return Generated(np.reshape(outputs, (*shape, -1)), np.reshape(clipped, shape), np.array(states))

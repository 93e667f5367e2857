"""The recurrence, over a ragged batch.

    x(t) = (1 - a) x(t-1) + a f(W x(t-1) + W_in u(t) + b)

x is the state, u the input, a the leak, f the activation, W the recurrent weights, W_in the input
weights and b the bias. `reference.run` is the specification; `run` is the same function, fast.
"""

from echowell.engine.batch import Batch
from echowell.engine.cpu.driver import run
from echowell.engine.network import ACTIVATIONS, Network
from echowell.engine.request import POOLINGS, Noise, Request, Result

__all__ = ["ACTIVATIONS", "POOLINGS", "Batch", "Network", "Noise", "Request", "Result", "run"]

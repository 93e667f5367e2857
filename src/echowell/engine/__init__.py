"""The recurrence, over a ragged batch.

    x(t) = (1 - a) x(t-1) + a f(W x(t-1) + W_in u(t) + b)

x is the state, u the input, a the leak, f the activation, W the recurrent weights, W_in the input
weights and b the bias. `reference` is the specification of `run` and `generate`, which are fast.
`windows` describes a second kind of reservoir, which is linear and has a kernel of its own.
"""

from echowell.engine.batch import Batch
from echowell.engine.dispatch import generate, pool_windows, run
from echowell.engine.network import ACTIVATIONS, Network
from echowell.engine.poolings import POOLINGS
from echowell.engine.reference import Loop, Noise, Origins, Request
from echowell.engine.windows import Windows

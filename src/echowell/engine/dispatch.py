"""What every run goes through: checks of what goes in and of what comes out."""

import numpy as np

from echowell.engine import tally
from echowell.engine.batch import Batch
from echowell.engine.cpu import driver
from echowell.engine.network import Network
from echowell.engine.poolings import IN_RECURRENCE
from echowell.engine.request import Request, Result
from echowell.errors import EchowellError
from echowell.runtime import devices
from echowell.runtime.extras import require


def run(network: Network, batch: Batch, request: Request) -> Result:
    """Run every sequence of the batch. `reference.run` says what that means."""
    _check_shapes(network, batch, request)
    if not set(request.pooling) <= set(IN_RECURRENCE):
        result = tally.run(network, batch, request, run)
    elif (device := devices.current()) is None:
        result = driver.run(network, batch, request)
    else:
        require("triton", extra="torch", purpose=f"device={str(device)!r}")
        from echowell.engine.gpu import driver as gpu_driver

        result = gpu_driver.run(network, batch, request, device)
    overflowed = ~np.isfinite(result.state).all(axis=1) | ~np.isfinite(result.pooled).all(axis=1)
    if overflowed.any():
        raise EchowellError(
            f"the reservoir's state overflowed on sequence {overflowed.argmax()}: scale the inputs down, "
            "or lower spectral_radius if the activation is not tanh"
        )
    if request.readout is not None and not np.isfinite(result.kept).all():
        raise EchowellError("the readout overflowed: scale the inputs down")
    return result


def _check_shapes(network: Network, batch: Batch, request: Request) -> None:
    """The kernel checks no bounds. Users' mistakes get better messages from the layers above."""
    ids, rows = batch.ids, len(batch.values)
    if not (
        batch.channels == network.channels
        and batch.offsets[0] == 0
        and (batch.lengths > 0).all()
        and (
            rows == batch.steps
            if ids is None
            else len(ids) == batch.steps and 0 <= ids.min() <= ids.max() < rows
        )
        and (request.keep is None or request.keep.shape == (batch.steps,))
        and (request.readout is None or len(request.readout) == network.units)
        and (request.state is None or request.state.shape == (len(batch), network.units))
    ):
        raise EchowellError("the batch or the request does not fit the reservoir")

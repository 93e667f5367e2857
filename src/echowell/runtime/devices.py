"""Where the work is done. An estimator sets the device, and the encoder, engine and readout follow it."""

import re
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from echowell import checks
from echowell.arrays import Array
from echowell.errors import EchowellError, require
from echowell.runtime import holding

_device: ContextVar[Any] = ContextVar("device", default=None)


def current() -> Any:
    """The `torch.device` in use, or None when the work is done on the CPU without PyTorch."""
    return _device.get()


def using(device: Any) -> AbstractContextManager[None]:
    """Work on "cpu", "cuda" or "cuda:N". `torch.device("cpu")` runs the GPU's code without a GPU."""
    return holding(_device, _resolve(device))


def send(array: Array, device: Any) -> Any:
    """The array as a tensor that is only to be read: on the CPU it may share the array's memory."""
    import torch

    plain = array.flags.c_contiguous and array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if plain else array.copy()).to(device)


def _resolve(device: Any) -> Any:
    if type(device).__module__ == "torch":
        return device if device.type == "cpu" else _resolve(str(device))
    if not (isinstance(device, str) and re.fullmatch(r"cpu|cuda(:\d+)?", device)):
        raise checks.refuse("device", device, "'cpu', 'cuda' or 'cuda:N'")
    if device == "cpu":
        return None
    torch = require("torch", extra="torch", purpose=f"device={device!r}")
    found, index = torch.cuda.device_count(), int(device.partition(":")[2] or 0)
    if index >= found:
        cause = f"finds {found} CUDA GPU(s)" if torch.version.cuda else "was built without CUDA"
        raise EchowellError(f"{device!r} is a GPU that is not there: PyTorch {cause}. Use device='cpu'")
    return torch.device("cuda", index) if ":" in device else torch.device("cuda")

"""One source for two ways of running: compiled on a GPU, and through Triton's interpreter on CPU tensors.

Triton's own switch is an environment variable that is read when `triton` is imported, so it allows a process
only one of the two. The price of doing without it: a kernel may call Triton's builtins, but not those of
its functions that are kernels themselves, such as `tl.zeros` and `tl.sum`.
"""

from collections.abc import Callable
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import torch
from triton.runtime import JITFunction


class Kernel(JITFunction):  # type: ignore[misc]
    """Decorates a kernel, or a function that a kernel calls."""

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

    def launch(self, device: Any, grid: tuple[int, ...], **arguments: Any) -> None:
        if device.type == "cpu":
            with np.errstate(all="ignore"):  # An overflow is reported once, by `engine.run`.
                self._interpreted[grid](**arguments)
        else:
            with torch.cuda.device(device):
                self[grid](**arguments)

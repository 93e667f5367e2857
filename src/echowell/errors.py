"""The one error and the one warning that echowell has of its own."""

import inspect
import traceback
import warnings
from pathlib import Path

PACKAGE = Path(__file__).parent


class EchowellError(ValueError):
    """A setting, an input or a file cannot be used. The message names the cause and the fix."""


class EchowellWarning(UserWarning):
    """The call went ahead, but its result may not be what was meant."""


def warn(message: str) -> None:
    """Give an `EchowellWarning` that points at the line which called into echowell, however deep this is."""
    files = [Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(inspect.currentframe())]
    outermost = max((level for level, file in enumerate(files, 1) if PACKAGE in file.parents), default=1)
    warnings.warn(message, EchowellWarning, stacklevel=outermost + 1)

"""The one error and the one warning that echowell has of its own."""

import inspect
import traceback
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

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


def require(module: str, *, extra: str, purpose: str) -> Any:
    """The module, or an error that names the extra which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise EchowellError(
            f"{purpose} needs {module}, which cannot be imported ({error}): install echowell's extra "
            f"'{extra}', as with `pip install '.[{extra}]'` in its checkout"
        ) from error

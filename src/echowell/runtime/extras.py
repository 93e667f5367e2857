"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from echowell.errors import EchowellError


def require(module: str, *, extra: str, purpose: str) -> Any:
    """The module, or an error that names the extra which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise EchowellError(
            f"{purpose} needs {module}, which cannot be imported ({error}): install echowell's extra "
            f"'{extra}', as with `pip install '.[{extra}]'` in its checkout"
        ) from error

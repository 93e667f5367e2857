"""How echowell speaks to its user: one error, one warning, and a log of how the data was read."""

import inspect
import logging
import re
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent

# Messages write the settings of `Data` and `answer` as flags. Quoted text is the user's own.
SWITCHES = "ignore-dates|skip-unlabelled"
OF_CELLS = "date-order|decimal|missing|absent|repeats|literal|label-separator"
OF_DATA = rf"(?:\w+-)?column|encoding|header-row|sheet|{OF_CELLS}|{SWITCHES}"
OF_FORECASTS = "horizon|coverage|quantiles|totals|holidays|past-inputs"
OF_ALARMS = "per-step|hindsight|min-steps"
OF_ANSWERS = f"top|threshold|max-novelty|probabilities|explain|keep-columns|{OF_ALARMS}|{OF_FORECASTS}"
SETTING = re.compile(
    rf"(?<!\w)'[^']*'|--(?P<name>{OF_DATA}|{OF_ANSWERS})\b(?: (?P<value>'[^']*'|-?\d[\d.]*\b))?"
)


class _Message(Exception):
    """A message that may name settings, which Python, the command line and HTTP each spell differently."""

    def spelt(self, spell: Callable[[str, str | None], str] | None = None) -> str:
        """The message, with `spell(name, value)` in place of each setting. By default they are flags."""

        def respelt(match: re.Match[str]) -> str:
            if not (spell and match["name"]):
                return match[0]
            value = "True" if match["name"] in SWITCHES.split("|") else match["value"]
            return spell(match["name"].replace("-", "_"), value)

        return SETTING.sub(respelt, super().__str__())

    def __str__(self) -> str:
        def in_python(name: str, value: str | None) -> str:
            is_of_answer = name.replace("_", "-") in OF_ANSWERS.split("|")
            return name if is_of_answer else f"Data({name}={value or '...'})"

        return self.spelt(in_python)


class EchowellError(_Message, ValueError):
    """A setting, an input or a file cannot be used. The message names the cause and the fix."""


class EchowellWarning(_Message, UserWarning):
    """The call went ahead, but its result may not be what was meant."""


_collected: ContextVar[list[_Message] | None] = ContextVar("collected", default=None)


@contextmanager
def collect_notes() -> Iterator[list[_Message]]:
    """A list that takes this thread's warnings and its account of the data. They are not shown or logged."""
    notes: list[_Message] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


def tell(message: str) -> None:
    """Log how the data was read. The command line prints this on standard error."""
    if (notes := _collected.get()) is not None:
        return notes.append(_Message(message))
    return logging.getLogger("echowell").info("%s", message)


def warn(message: str) -> None:
    """Give an `EchowellWarning` that points at the line which called into echowell, however deep this is."""
    if (notes := _collected.get()) is not None:
        return notes.append(EchowellWarning(message))
    files = [Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(inspect.currentframe())]
    outermost = max((level for level, file in enumerate(files, 1) if PACKAGE in file.parents), default=1)
    return warnings.warn(message, EchowellWarning, stacklevel=outermost + 1)


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Turn any library's error into an `EchowellError` that starts so. They share no narrower base."""
    try:
        yield
    except EchowellError:
        raise
    except Exception as error:
        raise EchowellError(f"{message}: {error}") from error


def require(module: str, *, extra: str, purpose: str) -> Any:
    """The module, or an error that names the extra which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        fix = f"install echowell's extra '{extra}', as with `pip install '.[{extra}]'` in its checkout"
        raise EchowellError(f"{purpose} needs {module}, which cannot be imported ({error}): {fix}") from error

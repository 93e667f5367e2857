"""Refusing at once what cannot fit in memory, rather than being killed an hour later."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from echowell.errors import EchowellError
from echowell.runtime import holding

MOST_UNITS = 1_000_000
MOST_CLASSES = 10_000
# A container's limit, in version 2 and version 1 of Linux's control groups.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
TOO_MUCH = {
    "unpacked": "{name} unpacks to more than the limit of {most:,} bytes. Split it.",
    "forecast": "--horizon: at most {most:,} values are forecast at once; shorten it, or send fewer series",
    "explained": "--explain is for at most {most:,} characters at once: send fewer",
    "text": "a text is over the limit of {most:,} characters: shorten it, or raise the server's max-text",
}
_allowed: ContextVar[dict[str, int | None] | None] = ContextVar("allowed", default=None)


@contextmanager
def limit_work(*, unpacked: int, forecast: int, explained: int, text: int | None = None) -> Iterator[None]:
    """Within this block and thread, work on other people's data raises `EchowellError` beyond these limits.

    Args:
        unpacked: The bytes that a gzip file, a workbook or a Parquet file may unpack to.
        forecast: The values that `answer` or `forecast_arrays` may forecast, given a history or a horizon.
        explained: The characters of text that `answer` may explain.
        text: The characters of one text to predict for.
    """
    limits = {"unpacked": unpacked, "forecast": forecast, "explained": explained, "text": text}
    with holding(_allowed, limits):
        yield


def allowed(work: str) -> int | None:
    """The limit that `limit_work` has set on this kind of work, if there is one."""
    return (_allowed.get() or {}).get(work)


def require_allowed(work: str, amount: int, name: str = "") -> None:
    """Raise if the amount is beyond that limit. `name` is the file's."""
    if (most := allowed(work)) is not None and amount > most:
        raise EchowellError(TOO_MUCH[work].format(name=name, most=most))


def total_memory() -> float:
    """The machine's or container's memory in bytes, or infinity where the system does not say."""
    sizes, status = [float("inf")], (ctypes.c_uint64 * 8)(64)
    with suppress(AttributeError, OSError, ValueError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    # Windows fills a MEMORYSTATUSEX, which begins with its own size and has the total in its second word.
    if (windll := getattr(ctypes, "windll", None)) and windll.kernel32.GlobalMemoryStatusEx(status):
        sizes.append(status[1])
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes)


def require_memory(size: float, purpose: str, fix: str = "use fewer units") -> None:
    """Raise an `EchowellError` that names the `purpose` and the `fix`, if `size` bytes cannot fit."""
    # Asking the system takes longer than a small call does.
    if size > 2**26 and size > (total := total_memory()):
        sizes = f"about {size / 2**30:,.1f} GiB of memory, and this machine has {total / 2**30:,.1f} GiB"
        raise EchowellError(f"{purpose} needs {sizes}: {fix}")


def require_reservoir_memory(units: int, connections: float, channels: int) -> None:
    """Refuse a reservoir whose weights cannot be drawn in memory."""
    # As it is drawn, a weight is in float64 with a copy, and a recurrent one has an index too.
    size = units * (32 * connections + 16 * channels)
    each = f"{connections:,.0f} connections and {channels:,} inputs each"
    require_memory(size, f"a reservoir of {units:,} units, with {each},", "use fewer units or connections")


def require_readout_memory(rows: int, features: int, outputs: int = 1) -> None:
    """Refuse a readout that cannot fit. It holds the smaller of rows and Gram matrix."""
    side = min(rows, features + outputs)
    # The rows or the Gram matrix, a centred or shifted copy, and a factor, in float64.
    size = 8 * (2 * side * (features + outputs) + side**2)
    require_memory(size, f"a readout of {features:,} features on {rows:,} rows")


def require_statistics_memory(features: int, outputs: int, copies: int, fix: str = "use fewer units") -> None:
    """Refuse a readout whose `copies` Gram matrices cannot fit in memory at once."""
    purpose = f"a readout of {features:,} features and {outputs:,} output(s)"
    require_memory(8 * copies * (features + outputs) ** 2, purpose, fix)

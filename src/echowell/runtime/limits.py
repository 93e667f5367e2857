"""Refusing at once what cannot fit in memory, rather than being killed an hour later."""

import os
from contextlib import suppress
from pathlib import Path

from echowell.errors import EchowellError

MOST_UNITS = 1_000_000
MOST_CLASSES = 10_000
# A container's limit, in version 2 and version 1 of Linux's control groups.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def total_memory() -> float:
    """The machine's or container's memory in bytes, or infinity where the system does not say."""
    sizes = [float("inf")]
    with suppress(AttributeError, OSError, ValueError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes)


def require_memory(size: float, purpose: str, fix: str = "use fewer units") -> None:
    """Raise an `EchowellError` that names the `purpose` and the `fix`, if `size` bytes cannot fit."""
    # Asking the system takes longer than a small call does.
    if size > 2**26 and size > (total := total_memory()):
        raise EchowellError(
            f"{purpose} needs about {size / 2**30:,.1f} GiB of memory, and this machine has "
            f"{total / 2**30:,.1f} GiB: {fix}"
        )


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

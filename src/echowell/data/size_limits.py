"""How much the readers take: far more than real data, and too little for a damaged file to fill memory."""

from echowell.errors import EchowellError
from echowell.runtime.limits import require_allowed

LONGEST_CELL = 10_000_000
"""In characters, and for a line of a file of texts too. War and Peace has a third as many."""
LARGEST_WHOLE = 2**31
"""In bytes, for what is held in memory at once: a series, time-series cases, or an unpacked workbook."""
FREE_EXPANSION = 2**30
MOST_EXPANSION = 200
"""Compressed data may unpack to FREE_EXPANSION bytes, or to this many times its size. Prose reaches 4."""

TOO_LONG = f"a cell or a line is longer than the limit of {LONGEST_CELL:,} characters. Split or shorten it."


def check_whole(name: str, size: int) -> None:
    if size > LARGEST_WHOLE:
        raise EchowellError(f"{name}: it holds more than the limit of {LARGEST_WHOLE >> 30} GiB. Split it.")


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    require_allowed("unpacked", unpacked, name)
    if unpacked > max(FREE_EXPANSION, MOST_EXPANSION * packed):
        limit = f"the limit of {FREE_EXPANSION >> 30} GiB and {MOST_EXPANSION} times its size"
        raise EchowellError(f"{name}: it unpacks to over {limit}. If it is sound, save it uncompressed.")

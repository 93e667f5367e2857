"""How much the readers take: far more than real data, and too little for a damaged file to fill memory."""

LONGEST_CELL = 10_000_000
"""In characters, and for a line of a file of texts too. War and Peace has a third as many."""
LARGEST_WHOLE = 2**31
"""In bytes, for what is held in memory at once: a series, time-series cases, or an unpacked workbook."""
FREE_EXPANSION = 2**30
MOST_EXPANSION = 200
"""Compressed data may unpack to FREE_EXPANSION bytes, or to this many times its size. Prose reaches 4."""

TOO_LONG = f"a cell or a line is longer than the limit of {LONGEST_CELL:,} characters. Split or shorten it."
TOO_LARGE = f"it holds more than the limit of {LARGEST_WHOLE >> 30} GiB for this kind of file. Split it."
TOO_EXPANDED = (
    f"it unpacks to over {FREE_EXPANSION >> 30} GiB and over {MOST_EXPANSION} times its size, "
    "which is the limit. If the data is sound, save it uncompressed."
)


def expands_too_far(packed: int, unpacked: int) -> bool:
    return unpacked > max(FREE_EXPANSION, MOST_EXPANSION * packed)

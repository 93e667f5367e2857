"""Between the callers' rows, with a column for each unit, and the kernel's memory of (places, lanes)."""

from echowell.arrays import Floats, Integers
from echowell.engine.cpu.lanes import item, load, put, store, width
from echowell.engine.cpu.shuffles import prefetch, transpose
from echowell.runtime.compiling import part

# A CPU follows fewer streams than there are lanes, so each row is fetched this many vectors ahead.
AHEAD = 2
# Fewer lanes than this are quicker to copy one number at a time than by transposing them all.
FEW_LANES = 4


@part
def bring_in(
    layers: Integers, table: Floats, fresh: Floats, rows: Integers, drive: Floats, tile: Floats
) -> None:
    """Lane i gets `table[rows[i]]`, or `fresh[~rows[i]]` if that is negative."""
    lanes, units = drive.shape[1], table.shape[1]
    tiled = units - units % width(drive) if lanes > 1 else 0
    for square in range(tiled // width(drive)):
        unit = square * width(drive)
        for lane in range(lanes):
            row = item(rows, lane)
            source, at = table if row >= 0 else fresh, max(row, ~row) * units + unit
            prefetch(source, at + AHEAD * lanes)
            store(tile, lane * lanes, load(source, at))
        transpose(tile, 0, drive, unit * lanes)
    for lane in range(lanes):
        row = item(rows, lane)
        source, start = table if row >= 0 else fresh, max(row, ~row) * units
        for layer in range(len(layers)):
            first, shift = layers[layer, 0], layers[layer, 2] - layers[layer, 0]
            for unit in range(max(first, tiled), first + layers[layer, 1]):
                put(drive, (unit + shift) * lanes + lane, item(source, start + unit))


@part
def hand_out(
    layers: Integers, source: Floats, place: int, rows: Integers, target: Floats, tile: Floats
) -> None:
    """Copy lane i of the source, from this place on, to `target[rows[i]]`, unless that is negative."""
    lanes, units, wanted = source.shape[1], target.shape[1], 0
    for lane in range(lanes):
        wanted += item(rows, lane) >= 0
    tiled = units - units % width(source) if wanted >= FEW_LANES else 0
    for square in range(tiled // width(source)):
        unit = square * width(source)
        transpose(source, (place + unit) * lanes, tile, 0)
        for lane in range(lanes):
            if item(rows, lane) >= 0:
                at = item(rows, lane) * units + unit
                prefetch(target, at + AHEAD * lanes)
                store(target, at, load(tile, lane * lanes))
    for lane in range(lanes):
        row = item(rows, lane)
        for layer in range(len(layers) if row >= 0 else 0):
            first, shift = layers[layer, 0], place + layers[layer, 2] - layers[layer, 0]
            for unit in range(max(first, tiled), first + layers[layer, 1]):
                put(target, row * units + unit, item(source, (unit + shift) * lanes + lane))

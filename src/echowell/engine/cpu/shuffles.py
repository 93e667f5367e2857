"""Vector operations that move numbers between lanes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from echowell.engine.cpu.lanes import VECTOR_BYTES, Lanes, Typed, address, shuffle

CACHE_LINE = 64
# Shuffles are cheapest within parts of a register of this size.
PART_BYTES = 16
INT32, INT64 = ir.IntType(32), ir.IntType(64)


@intrinsic
def gather(_: Any, array: Any, places: Any, index: Any) -> Typed:
    """`array[places[index : index + width]]`, by plain loads: AMD's gather instruction is slower."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        # The loads bound the speed, so each fetches two 32-bit places.
        pairs = builder.bitcast(address(builder, values[1], values[2]), INT64.as_pointer())
        vector = lanes.constant(0)
        for lane in range(0, lanes.count, 2):
            pair = builder.load(builder.gep(pairs, [INT64(lane // 2)]), align=4)
            for half, place in enumerate(
                [builder.and_(pair, INT64(2**32 - 1)), builder.lshr(pair, INT64(32))]
            ):
                number = builder.load(address(builder, values[0], place))
                vector = builder.insert_element(vector, number, INT32(lane + half))
        return vector

    return lanes(array, places, types.int64), emit


@intrinsic
def first_of(_: Any, lanes: Any) -> Typed:
    return lanes.element(lanes), lambda _, builder, __, values: builder.extract_element(values[0], INT32(0))


@intrinsic
def sum_of(_: Any, lanes: Any) -> Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = values[0]
        while half := vector.type.count // 2:
            halves = (shuffle(builder, vector, vector, [*range(start, start + half)]) for start in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, INT32(0))

    return lanes.element(lanes), emit


@intrinsic
def transpose(_: Any, source: Any, start: Any, target: Any, place: Any) -> Typed:
    """Write the square of vectors at number `start` of the source, transposed, at `place` of the target."""
    lanes = Lanes(source.dtype)
    count, side = lanes.count, 8 * PART_BYTES // lanes.element.bitwidth
    part = ir.VectorType(lanes.llvm.element, side)

    def interleaved(half: int) -> list[int]:
        firsts = (group + half * side // 2 + k for group in range(0, count, side) for k in range(side // 2))
        return [first + second for first in firsts for second in (0, count)]

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        def gathered(corner: Any, row: int) -> Any:
            pointers = (builder.gep(corner, [INT64(each * count)]) for each in range(row, count, side))
            parts = [builder.load(builder.bitcast(each, part.as_pointer()), align=4) for each in pointers]
            while len(parts) > 1:
                both = [*range(2 * parts[0].type.count)]
                parts = [shuffle(builder, parts[k], parts[k + 1], both) for k in range(0, len(parts), 2)]
            return parts[0]

        # The loads put each small square in its place, and rounds of interleaving transpose them all.
        first, written = address(builder, *values[:2]), address(builder, *values[2:])
        with cgutils.for_range_slice(builder, INT64(0), INT64(count), INT64(side)) as (column, _):
            vectors = [gathered(builder.gep(first, [column]), row) for row in range(side)]
            for _ in range(side.bit_length() - 1):
                vectors = [
                    shuffle(builder, vectors[row], vectors[row + side // 2], interleaved(half))
                    for row in range(side // 2)
                    for half in (0, 1)
                ]
            for row, vector in enumerate(vectors):
                offset = builder.mul(builder.add(column, INT64(row)), INT64(count))
                lanes.write(builder, builder.gep(written, [offset]), vector)

    return types.none(source, types.int64, target, types.int64), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Typed:
    """Start to fetch the vector at number `index` into the cache. It may lie outside the array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        first = builder.gep(address(builder, values[0], INT64(0)), [values[1]])
        for offset in range(0, VECTOR_BYTES, CACHE_LINE):
            line = builder.gep(builder.bitcast(first, cgutils.voidptr_t), [INT64(offset)])
            builder.call(function, [line, INT32(0), INT32(3), INT32(1)])

    return types.none(array, types.int64), emit

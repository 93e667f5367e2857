"""A SIMD vector type for Numba, whose own vectoriser is three to four times too slow for the kernel.

LLVM splits a vector into whatever registers the CPU has, so this suits any of them. Arrays are read as
flat runs of numbers or of vectors, whatever their shape, and no index is checked.
"""

import operator
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from llvmlite import binding, ir
from numba import config, int64, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any
"""A value of the type `Lanes`, which exists only inside a kernel."""
Typed = tuple[Any, Callable[..., Any]]
"""What an intrinsic returns: its signature, and the function that emits its code."""
INT32, INT64, VOID = ir.IntType(32), ir.IntType(64), ir.VoidType()
CACHE_LINE = 64
# Shuffles are cheapest within parts of a register of this size.
PART_BYTES = 16
X86 = binding.get_process_triple().startswith("x86_64")
# Two bits of x86's MXCSR register: results flush to zero, and operands count as zero.
FLUSHING = 0x8040


def _register_bytes() -> int:
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    enabled = features.split(",")
    return 64 if "+avx512f" in enabled else 32 if "+avx" in enabled else 16


# Four registers: enough independent sums to hide the latency of a multiply-add. From 100 units to 5,000,
# two were slower for want of that, and eight no faster: they spill, and take twice the cache.
VECTOR_BYTES = 4 * _register_bytes()


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, count: int = 0) -> None:
        self.element, self.count = element, count or 8 * VECTOR_BYTES // element.bitwidth
        super().__init__(f"Lanes({element}, {self.count})")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.element.bitwidth == 64 else ir.FloatType(), self.count)

    def constant(self, number: float) -> Any:
        return ir.Constant(self.llvm, [float(number)] * self.count)

    def call(self, builder: Any, name: str, *operands: Any) -> Any:
        """Call one of LLVM's own functions, such as fabs, on vectors of this type."""
        return _call(builder, f"{name}.v{self.count}f{self.element.bitwidth}", self.llvm, *operands)

    def spread(self, builder: Any, number: Any) -> Any:
        first = builder.insert_element(self.constant(0), number, INT32(0))
        return _shuffle(builder, first, first, [0] * self.count)


register_model(Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.llvm))
# The window kernel holds nine weights or seven totals at once, which must fit in the registers on any CPU.
SIXTEEN = Lanes(types.float32, 16)


def _define_operator(symbol: Any, name: str) -> None:
    def typer(left: Any, right: Any) -> Lanes | None:
        return left if isinstance(left, Lanes) and left == right else None

    type_callable(symbol)(lambda _: typer)
    lower_builtin(symbol, Lanes, Lanes)(lambda _, builder, __, pair: getattr(builder, name)(*pair))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


def _shuffle(builder: Any, left: Any, right: Any, places: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(INT32, len(places)), places)
    return builder.shuffle_vector(left, right, mask)


def _address(builder: Any, array: Any, index: Any) -> Any:
    """A pointer to number `index`. Numba's `make_array` would copy the whole header, and compile slower."""
    return builder.gep(builder.extract_value(array, 4), [index], inbounds=True)


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), operands)


def _write(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=4)


def instruction(signature: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that emits LLVM code into a function that kernels can call.

    `signature` gives Numba's signature for the types of the arguments. The decorated function takes LLVM's
    builder, the type of the result, and then the arguments.
    """

    def define(emit: Callable[..., Any]) -> Any:
        @wraps(emit)
        def typed(_: Any, *arguments: Any) -> Typed:
            own = signature(*arguments)
            return own, lambda _, builder, __, values: emit(builder, own.return_type, *values)

        # Numba skips one leading parameter, and `emit` has two.
        typed.__wrapped__ = partial(emit, None)
        return intrinsic(typed)

    return define


elementwise = instruction(lambda lanes, *others: lanes(lanes, *others))


@intrinsic
def width(_: Any, array: Any) -> Typed:
    """How many of this array's numbers a vector holds."""
    return int64(array), lambda *_: INT64(Lanes(array.dtype).count)


@instruction(lambda array, _: array.dtype(array, int64))
def item(builder: Any, _: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`, without a test for a negative index."""
    return builder.load(_address(builder, array, index))


@instruction(lambda array, *_: types.none(array, int64, array.dtype))
def put(builder: Any, _: Any, array: Any, index: Any, number: Any) -> None:
    """`array.flat[index] = number`, without a test for a negative index."""
    builder.store(number, _address(builder, array, index))


def _load(builder: Any, lanes: Lanes, array: Any, index: Any) -> Any:
    """The vector that starts at number `index`."""
    return builder.load(builder.bitcast(_address(builder, array, index), lanes.llvm.as_pointer()), align=4)


load = instruction(lambda array, _: Lanes(array.dtype)(array, int64))(_load)
load16 = instruction(lambda array, _: SIXTEEN(array, int64))(_load)


@instruction(lambda array, _, lanes: types.none(array, int64, lanes))
def store(builder: Any, _: Any, array: Any, index: Any, vector: Any) -> None:
    _write(builder, _address(builder, array, index), vector)


@instruction(lambda array, _: Lanes(array.dtype)(array, int64))
def broadcast(builder: Any, lanes: Lanes, array: Any, index: Any) -> Any:
    """Number `index`, in every lane."""
    return lanes.spread(builder, builder.load(_address(builder, array, index)))


@instruction(lambda _, like: Lanes(like.dtype)(like.dtype, like))
def constant(builder: Any, lanes: Lanes, number: Any, like: Any) -> Any:
    """A number in every lane, in the precision of the array `like`."""
    return lanes.spread(builder, number)


@instruction(lambda _: SIXTEEN(types.float32))
def repeat16(builder: Any, lanes: Lanes, number: Any) -> Any:
    return lanes.spread(builder, number)


@instruction(lambda lanes, _: lanes.element(lanes, int64))
def extract(builder: Any, _: Any, vector: Any, lane: Any) -> Any:
    return builder.extract_element(vector, lane)


@elementwise
def multiply_add(builder: Any, lanes: Lanes, vector: Any, factor: Any, addend: Any) -> Any:
    return lanes.call(builder, "fmuladd", vector, factor, addend)


@elementwise
def absolute(builder: Any, lanes: Lanes, vector: Any) -> Any:
    return lanes.call(builder, "fabs", vector)


@elementwise
def maximum(builder: Any, _: Any, left: Any, right: Any) -> Any:
    """A NaN in `right` comes through, so that it is not hidden."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@elementwise
def minimum(builder: Any, _: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@elementwise
def is_positive(builder: Any, lanes: Lanes, vector: Any) -> Any:
    """A denormal number is not, whether or not the processor flushes it to 0."""
    tiny = lanes.constant(2.0 ** (-126 if vector.type.element == ir.FloatType() else -1022))
    return builder.select(builder.fcmp_ordered(">=", vector, tiny), lanes.constant(1), lanes.constant(0))


@elementwise
def add_if_equal(builder: Any, lanes: Lanes, total: Any, addend: Any, left: Any, right: Any) -> Any:
    """`total + addend` in the lanes where `left == right`, and `total` in the others."""
    equal = builder.fcmp_ordered("==", left, right)
    return builder.fadd(total, builder.select(equal, addend, lanes.constant(-0.0)))


@instruction(lambda lanes: lanes.element(lanes))
def sum_of(builder: Any, _: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        halves = (_shuffle(builder, vector, vector, [*range(start, start + half)]) for start in (0, half))
        vector = builder.fadd(*halves)
    return builder.extract_element(vector, INT32(0))


@instruction(lambda array, places, _: Lanes(array.dtype)(array, places, int64))
def gather(builder: Any, lanes: Lanes, array: Any, places: Any, index: Any) -> Any:
    """`array[places[index : index + width]]`, by plain loads: AMD's gather instruction is slower."""
    # The loads bound the speed, so each fetches two 32-bit places.
    pairs, vector = builder.bitcast(_address(builder, places, index), INT64.as_pointer()), lanes.constant(0)
    for lane in range(0, lanes.count, 2):
        pair = builder.load(builder.gep(pairs, [INT64(lane // 2)]), align=4)
        for half, place in enumerate([builder.and_(pair, INT64(2**32 - 1)), builder.lshr(pair, INT64(32))]):
            number = builder.load(_address(builder, array, place))
            vector = builder.insert_element(vector, number, INT32(lane + half))
    return vector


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
                parts = [_shuffle(builder, parts[k], parts[k + 1], both) for k in range(0, len(parts), 2)]
            return parts[0]

        # The loads put each small square in its place, and rounds of interleaving transpose them all.
        first, written = _address(builder, *values[:2]), _address(builder, *values[2:])
        with cgutils.for_range_slice(builder, INT64(0), INT64(count), INT64(side)) as (column, _):
            vectors = [gathered(builder.gep(first, [column]), row) for row in range(side)]
            for _ in range(side.bit_length() - 1):
                vectors = [
                    _shuffle(builder, vectors[row], vectors[row + side // 2], interleaved(half))
                    for row in range(side // 2)
                    for half in (0, 1)
                ]
            for row, vector in enumerate(vectors):
                offset = builder.mul(builder.add(column, INT64(row)), INT64(count))
                _write(builder, builder.gep(written, [offset]), vector)

    return types.none(source, int64, target, int64), emit


@instruction(lambda array, _: types.none(array, int64))
def prefetch(builder: Any, _: Any, array: Any, index: Any) -> None:
    """Start to fetch the vector at number `index` into the cache. It may lie outside the array."""
    first = builder.bitcast(builder.gep(_address(builder, array, INT64(0)), [index]), cgutils.voidptr_t)
    for offset in range(0, VECTOR_BYTES, CACHE_LINE):
        _call(builder, "prefetch.p0", VOID, builder.gep(first, [INT64(offset)]), INT32(0), INT32(3), INT32(1))


@instruction(lambda: types.uint32())
def start_flushing(builder: Any, _: Any) -> Any:
    """Treat denormal numbers as zero in this thread, and return the mode to give to `stop_flushing`.

    A state that decays reaches them, below 1e-38 in float32 and 1e-308 in float64, and many x86 CPUs then
    take a hundred times as long. ARM needs no such help.
    """
    mode = _exchange_mode(builder, "stmxcsr", INT32(0))
    _exchange_mode(builder, "ldmxcsr", builder.or_(mode, INT32(FLUSHING)))
    return mode


@instruction(lambda mode: types.uint32(mode))
def stop_flushing(builder: Any, _: Any, mode: Any) -> Any:
    return _exchange_mode(builder, "ldmxcsr", mode)


def _exchange_mode(builder: Any, name: str, mode: Any) -> Any:
    slot = cgutils.alloca_once(builder, INT32)
    builder.store(mode, slot)
    if X86:
        _call(builder, f"x86.sse.{name}", VOID, builder.bitcast(slot, cgutils.voidptr_t))
    return builder.load(slot)

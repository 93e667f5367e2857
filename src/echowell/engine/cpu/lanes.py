"""A SIMD vector type for Numba, whose own vectoriser is three to four times too slow for the kernel.

LLVM splits a vector into whatever registers the CPU has, so this suits any of them. Arrays are read as
flat runs of numbers or of vectors, whatever their shape, and no index is checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Typed = tuple[Any, Callable[..., Any]]
"""What an intrinsic returns: its signature, and the function that emits its code."""


def _register_bytes() -> int:
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    enabled = features.split(",")
    return 64 if "+avx512f" in enabled else 32 if "+avx" in enabled else 16


# Four registers: enough independent sums to hide the latency of a multiply-add. From 100 units to 5,000,
# two were slower for want of that, and eight no faster: they spill, and take twice the cache.
VECTOR_BYTES = 4 * _register_bytes()


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element, self.count = element, 8 * VECTOR_BYTES // element.bitwidth
        super().__init__(f"Lanes({element})")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.element.bitwidth == 64 else ir.FloatType(), self.count)

    def constant(self, number: float) -> Any:
        return ir.Constant(self.llvm, [float(number)] * self.count)

    def call(self, builder: Any, name: str, *operands: Any) -> Any:
        """Call one of LLVM's own functions, such as fabs, on vectors of this type."""
        signature = ir.FunctionType(self.llvm, [self.llvm] * len(operands))
        symbol = f"llvm.{name}.v{self.count}f{self.element.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), operands)

    def spread(self, builder: Any, number: Any) -> Any:
        first = builder.insert_element(self.constant(0), number, ir.IntType(32)(0))
        return shuffle(builder, first, first, [0] * self.count)

    def read(self, builder: Any, pointer: Any) -> Any:
        return builder.load(builder.bitcast(pointer, self.llvm.as_pointer()), align=4)

    def write(self, builder: Any, pointer: Any, vector: Any) -> None:
        builder.store(vector, builder.bitcast(pointer, self.llvm.as_pointer()), align=4)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm)


def _define_operator(symbol: Any, instruction: str) -> None:
    def typer(left: Any, right: Any) -> Lanes | None:
        return left if isinstance(left, Lanes) and left == right else None

    type_callable(symbol)(lambda _: typer)
    lower_builtin(symbol, Lanes, Lanes)(lambda _, builder, __, pair: getattr(builder, instruction)(*pair))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


def shuffle(builder: Any, left: Any, right: Any, places: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places)
    return builder.shuffle_vector(left, right, mask)


def address(builder: Any, array: Any, index: Any, stride: int = 1) -> Any:
    """Of number `index * stride`. Numba's `make_array` would copy the whole header, and compile slower."""
    data = builder.extract_value(array, 4)
    return builder.gep(data, [builder.mul(index, index.type(stride))], inbounds=True)


@intrinsic
def width(_: Any, array: Any) -> Typed:
    """How many of this array's numbers a vector holds."""
    return types.int64(array), lambda *_: ir.IntType(64)(Lanes(array.dtype).count)


@intrinsic
def item(_: Any, array: Any, index: Any) -> Typed:
    """`array.flat[index]`, without a test for a negative index."""
    return array.dtype(array, types.int64), lambda _, builder, __, at: builder.load(address(builder, *at))


@intrinsic
def put(_: Any, array: Any, index: Any, number: Any) -> Typed:
    """`array.flat[index] = number`, likewise."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], address(builder, *values[:2]))

    return types.none(array, types.int64, array.dtype), emit


@intrinsic
def load(_: Any, array: Any, index: Any) -> Typed:
    """The vector that starts at number `index`."""
    lanes = Lanes(array.dtype)
    return lanes(array, types.int64), lambda _, builder, __, at: lanes.read(builder, address(builder, *at))


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        lanes.write(builder, address(builder, *values[:2]), values[2])

    return types.none(array, types.int64, lanes), emit


@intrinsic
def broadcast(_: Any, array: Any, index: Any) -> Typed:
    """Number `index`, in every lane."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return lanes.spread(builder, builder.load(address(builder, *values)))

    return lanes(array, types.int64), emit


@intrinsic
def constant(_: Any, number: Any, like: Any) -> Typed:
    """A number in every lane, in the precision of an array."""
    lanes = Lanes(like.dtype)
    return lanes(like.dtype, like), lambda _, builder, __, values: lanes.spread(builder, values[0])


@intrinsic
def multiply_add(_: Any, lanes: Any, factor: Any, addend: Any) -> Typed:
    return lanes(lanes, factor, addend), lambda _, builder, __, values: lanes.call(
        builder, "fmuladd", *values
    )


@intrinsic
def absolute(_: Any, lanes: Any) -> Typed:
    return lanes(lanes), lambda _, builder, __, values: lanes.call(builder, "fabs", *values)


@intrinsic
def maximum(_: Any, lanes: Any, other: Any) -> Typed:
    """The larger of two vectors. A NaN in the second comes through, so that it is not hidden."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return lanes(lanes, other), emit


@intrinsic
def is_positive(_: Any, lanes: Any) -> Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        zero = lanes.constant(0)
        return builder.select(builder.fcmp_ordered(">", values[0], zero), lanes.constant(1), zero)

    return lanes(lanes), emit

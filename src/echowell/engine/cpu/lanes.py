"""A SIMD vector type for Numba, whose own vectoriser is three to four times too slow for the kernel.

LLVM splits a vector into whatever registers the CPU has, so this suits any of them. A `width` is a
tuple of zeros: Numba sees its length and element type at compile time, and so compiles and caches
one kernel for each width. Arrays are read as flat runs of vectors, whatever their shape.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any
Width = tuple[np.floating[Any], ...]
Typed = tuple[Any, Callable[..., Any]]
"""What an intrinsic returns: its signature, and the function that emits its code."""


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Lanes({element}x{count})")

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


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, lanes: Lanes) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    first = builder.gep(data, [builder.mul(index, index.type(lanes.count))], inbounds=True)
    return builder.bitcast(first, lanes.llvm.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any, width: Any) -> Typed:
    lanes = Lanes(array.dtype, len(width))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, values[0], values[1], lanes)
        return builder.load(pointer, align=lanes.element.bitwidth // 8)

    return lanes(array, types.int64, width), emit


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        pointer = _pointer(context, builder, array, values[0], values[1], lanes)
        builder.store(values[2], pointer, align=lanes.element.bitwidth // 8)

    return types.none(array, types.int64, lanes), emit


@intrinsic
def broadcast(_: Any, number: Any, width: Any) -> Typed:
    lanes = Lanes(width.dtype, len(width))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = builder.insert_element(lanes.constant(0), values[0], ir.IntType(32)(0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None)
        return builder.shuffle_vector(first, first, everywhere)

    return lanes(width.dtype, width), emit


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

"""Vectors of 16 float32 numbers on any CPU, for the window kernel.

The kernel keeps nine weights or seven running totals at once, which at the width of `Lanes` would not fit
in the registers. The arithmetic of `lanes.py` works on these vectors too.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic, models, register_model

from echowell.engine.cpu.lanes import Lanes, Typed, address

LANES = 16


class Sixteen(Lanes):
    def __init__(self) -> None:
        self.element, self.count = types.float32, LANES
        types.Type.__init__(self, "Sixteen")


SIXTEEN = Sixteen()
register_model(Sixteen)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.llvm))


@intrinsic
def vector(_: Any, array: Any, index: Any) -> Typed:
    """The 16 numbers that start at number `index`."""
    return SIXTEEN(array, types.int64), lambda _, builder, __, at: SIXTEEN.read(
        builder, address(builder, *at)
    )


@intrinsic
def repeated(_: Any, number: Any) -> Typed:
    """A number in every lane."""
    return SIXTEEN(types.float32), lambda _, builder, __, values: SIXTEEN.spread(builder, values[0])


@intrinsic
def lane(_: Any, lanes: Any, index: Any) -> Typed:
    """The number in one lane."""
    return types.float32(lanes, types.int64), lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic
def minimum(_: Any, lanes: Any, other: Any) -> Typed:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values), *values)

    return lanes(lanes, other), emit


@intrinsic
def add_if_equal(_: Any, total: Any, addend: Any, left: Any, right: Any) -> Typed:
    """`total + addend` in the lanes where `left == right`, and `total` in the others."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        equal = builder.fcmp_ordered("==", *values[2:])
        return builder.fadd(values[0], builder.select(equal, values[1], SIXTEEN.constant(-0.0)))

    return total(total, addend, left, right), emit

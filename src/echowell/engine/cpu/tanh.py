"""A vector tanh whose relative error stays small near 0, which the memory tasks depend on.

Write x = k ln(2)/2 + r with k a whole number, and s = 2^k. Then

    tanh x = ((s - 1) q + (s + 1) p) / ((s + 1) q + (s - 1) p)    where tanh r = p / q.

p / q is a Padé approximant, exact to rounding because |r| < 0.174. For small x, k is 0 and the result
is p / q itself. Going through a series for expm1 instead takes a third more instructions.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir

from echowell.engine.cpu.simd import Lanes, elementwise

SATURATED = 20.0
HALF_LN2 = math.log(2) / 2
# By the bits of a number: p = r (1 + ODD[0] r² + ODD[1] r⁴) and q = 1 + EVEN[0] r² + EVEN[1] r⁴ + ...
ODD = {64: (4 / 33, 1 / 495), 32: (1 / 15,)}
EVEN = {64: (5 / 11, 2 / 99, 1 / 10395), 32: (2 / 5,)}


@elementwise
def tanh(builder: Any, lanes: Lanes, x: Any) -> Any:
    bits = lanes.element.bitwidth
    precision, integers = np.finfo(f"float{bits}"), ir.VectorType(ir.IntType(bits), lanes.count)
    constant, multiply_add = lanes.constant, partial(lanes.call, builder, "fmuladd")
    # Adding this rounds to a whole number and leaves it, biased as an exponent, in the low bits.
    rounder = constant(2.0**precision.nmant + (precision.maxexp - 1))

    def polynomial(coefficients: tuple[float, ...], at: Any) -> Any:
        total = constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = multiply_add(total, at, constant(coefficient))
        return total

    for beyond, limit in (">", constant(SATURATED)), ("<", constant(-SATURATED)):
        x = builder.select(builder.fcmp_ordered(beyond, x, limit), limit, x)
    rounded = multiply_add(x, constant(1 / HALF_LN2), rounder)
    r = multiply_add(builder.fsub(rounded, rounder), constant(-HALF_LN2), x)
    square = builder.fmul(r, r)
    p = multiply_add(builder.fmul(r, square), polynomial(ODD[bits], square), r)
    # Rounding q itself would be magnified past 4 ulp where the numerator cancels.
    q_less_one = builder.fmul(square, polynomial(EVEN[bits], square))
    shift = ir.Constant(integers, [precision.nmant] * lanes.count)
    s = builder.bitcast(builder.shl(builder.bitcast(rounded, integers), shift), lanes.llvm)
    less, more = builder.fsub(s, constant(1)), builder.fadd(s, constant(1))
    numerator = builder.fadd(less, multiply_add(more, p, builder.fmul(less, q_less_one)))
    denominator = builder.fadd(more, multiply_add(less, p, builder.fmul(more, q_less_one)))
    return builder.fdiv(numerator, denominator)

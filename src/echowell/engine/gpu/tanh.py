"""The tanh of `engine.cpu.tanh`, which explains it, in Triton.

CUDA's own is as accurate, but the interpreter lacks it, so tests without a GPU would check other code.
"""

import math

import triton.language as tl

from echowell.engine.gpu.jit import Kernel

SATURATED = tl.constexpr(20.0)
HALF_LN2 = tl.constexpr(math.log(2) / 2)


@Kernel
def tanh(x: tl.tensor) -> tl.tensor:
    size = tl.abs(x)
    size = tl.where(size > SATURATED, SATURATED, size)  # Unlike tl.minimum, this keeps a NaN.
    k = tl.floor(size * (1 / HALF_LN2) + 0.5)
    r = size - k * HALF_LN2
    square = r * r
    if x.dtype == tl.float64:
        s = ((k.to(tl.int32) + 1023).to(tl.int64) << 52).to(tl.float64, bitcast=True)
        p = r + r * square * (square * (1 / 495) + 4 / 33)
        q_less_one = square * ((square * (1 / 10395) + 2 / 99) * square + 5 / 11)
    else:
        s = ((k.to(tl.int32) + 127) << 23).to(tl.float32, bitcast=True)
        p = r + r * square * (1 / 15)
        q_less_one = square * (2 / 5)
    less, more = s - 1, s + 1
    numerator = less + (more * p + less * q_less_one)
    denominator = more + (less * p + more * q_less_one)
    # In float32, `/` is an approximation.
    result = numerator / denominator if x.dtype == tl.float64 else tl.div_rn(numerator, denominator)
    return tl.where(x < 0, -result, result)

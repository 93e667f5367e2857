"""A state that decays reaches the denormal numbers, on which many x86 CPUs take a hundred times as long.

So the kernels treat them as zero: below 1e-38 in float32, and 1e-308 in float64. ARM needs no such help.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from echowell.engine.cpu.lanes import Typed

X86 = binding.get_process_triple().startswith("x86_64")
# Two bits of the MXCSR register: results flush to zero, and operands count as zero.
FLUSHING = 0x8040
MODE = ir.IntType(32)


def _exchange(builder: Any, instruction: str, mode: Any) -> Any:
    slot = cgutils.alloca_once(builder, MODE)
    builder.store(mode, slot)
    if X86:
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.sse.{instruction}")
        builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])
    return builder.load(slot)


@intrinsic
def start_flushing(_: Any) -> Typed:
    """For this thread. Returns the mode to give back to `stop_flushing`."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        mode = _exchange(builder, "stmxcsr", MODE(0))
        _exchange(builder, "ldmxcsr", builder.or_(mode, MODE(FLUSHING)))
        return mode

    return types.uint32(), emit


@intrinsic
def stop_flushing(_: Any, mode: Any) -> Typed:
    return types.uint32(mode), lambda _, builder, __, values: _exchange(builder, "ldmxcsr", values[0])

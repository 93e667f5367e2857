"""Measures of a reservoir or of a trained loop, apart from any task."""

from echowell.diagnostics.chaos import lyapunov_spectrum, valid_time
from echowell.diagnostics.memory import EchoStateCheck, MemoryCapacity, echo_state_check, memory_capacity

__all__ = [
    "EchoStateCheck",
    "MemoryCapacity",
    "echo_state_check",
    "lyapunov_spectrum",
    "memory_capacity",
    "valid_time",
]

"""Drawing the fixed weights, and running sequences through them."""

from echowell.reservoir.reservoir import Reservoir

__all__ = ["Reservoir"]

"""The least time that a job's multiplications could take, at the rate of a large BLAS product."""

import time

import numpy as np
from jobs import CHANNELS, CONNECTIONS, Cell

SIDE = 2000
# For a unit and step in float64: its weights, the 13 of the tanh and the 2 of the leak.
STEP_MULTIPLICATIONS = CONNECTIONS + CHANNELS + 13 + 2


def multiplications_per_second() -> float:
    matrix, seconds = np.ones((SIDE, SIDE)), []
    other, product = matrix.copy(), matrix.copy()
    for _ in range(5):
        started = time.perf_counter()
        np.matmul(matrix, other, out=product)
        seconds.append(time.perf_counter() - started)
    return SIDE**3 / min(seconds)


def multiplications(cell: Cell) -> float:
    """Those of the recurrence, and for a fit on a series those of the Gram matrix."""
    gram = cell.units / 2 if cell.job == "series-fit" else 0
    return cell.unit_steps * (STEP_MULTIPLICATIONS + gram)

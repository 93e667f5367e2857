"""A ridge readout whose XᵀX is too large to form, solved by conjugate gradients: a pass for each step."""

from collections.abc import Callable

import numpy as np

from echowell.arrays import Floats

# Of each output's residual, as a share of where it began. Held-out accuracy is level well before this.
TOLERANCE = 0.01
MOST_PASSES = 60


def solve_by_passes(gram_times: Callable[[Floats], Floats], right: Floats, ridge: float) -> Floats:
    """Solve (A + ridge I) x = right for every column at once, given the product with A."""
    solution, residual, direction = np.zeros_like(right), right.copy(), right.copy()
    squares = _column_dots(residual, residual)
    enough, tiny = TOLERANCE**2 * squares, np.finfo(right.dtype).tiny
    for _ in range(MOST_PASSES):
        if (squares <= enough).all():
            break
        image = gram_times(direction) + ridge * direction
        step = squares / np.maximum(_column_dots(direction, image), tiny)
        solution += step * direction
        residual -= step * image
        previous, squares = squares, _column_dots(residual, residual)
        direction *= squares / np.maximum(previous, tiny)
        direction += residual
    return solution


def _column_dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right, dtype=float).astype(left.dtype))

"""The dynamical systems on which reservoirs are usually compared."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp

from echowell import checks
from echowell.arrays import Floats
from echowell.errors import EchowellError
from echowell.runtime import limits

# Time spent settling on to the attractor, before the first step that is returned.
MACKEY_GLASS_SETTLING, LORENZ_SETTLING, ROSSLER_SETTLING, HENON_SETTLING = 500, 20.0, 100.0, 100
MACKEY_GLASS_SUBSTEPS = 10
# The coefficients of y(t), y(t) Σy and u u, and the constant. Long sums need the second set to stay finite.
NARMA_SHORT, NARMA_LONG, NARMA_LONGEST_SHORT = (0.3, 0.05, 1.5, 0.1), (0.2, 0.04, 1.5, 0.001), 10
NARMA_ESCAPED, NARMA_REDRAWN_STEPS, NARMA_ATTEMPTS = 2.0, 100, 1000
MOST_STEPS, MOST_DELAY, MOST_ORDER, MOST_TIME = 10**8, 10**6, 10**4, 10**6
# A Python float in a list.
VALUE_BYTES = 32


def mackey_glass(steps: int, delay: int = 17, random_state: Any = None) -> Floats:
    """(steps,) of dx/dt = 0.2 x(t - delay) / (1 + x(t - delay)^10) - 0.1 x, one for each unit of time.

    It is chaotic from a delay of 17. The seed sets the level that it starts from.
    """
    steps = _checked_steps(steps, MACKEY_GLASS_SUBSTEPS)
    lag = checks.whole("delay", delay, most=MOST_DELAY) * MACKEY_GLASS_SUBSTEPS
    level = np.random.default_rng(checks.seed(random_state)).uniform(0.5, 1.3)
    values, half_step = [level] * (lag + 1), 0.5 / MACKEY_GLASS_SUBSTEPS
    for _ in range((MACKEY_GLASS_SETTLING + steps) * MACKEY_GLASS_SUBSTEPS):
        # The trapezoid rule, which can be solved for the new value since its own term is linear.
        production = sum(0.2 * past / (1 + past**10) for past in (values[-lag - 1], values[-lag]))
        values.append((values[-1] * (1 - 0.1 * half_step) + half_step * production) / (1 + 0.1 * half_step))
    first = lag + MACKEY_GLASS_SETTLING * MACKEY_GLASS_SUBSTEPS
    return np.array(values[first::MACKEY_GLASS_SUBSTEPS][:steps])


def lorenz(steps: int, time_step: float = 0.02, random_state: Any = None) -> Floats:
    """(steps, 3) of the Lorenz system with sigma = 10, rho = 28 and beta = 8/3, from a random start."""

    def velocity(x: float, y: float, z: float) -> ArrayLike:
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    return _flow(velocity, _near([0, 0, 25], 5, random_state), LORENZ_SETTLING, steps, time_step)


def rossler(steps: int, time_step: float = 0.2, random_state: Any = None) -> Floats:
    """(steps, 3) of the Rössler system with a = b = 0.2 and c = 5.7, from a random start."""

    def velocity(x: float, y: float, z: float) -> ArrayLike:
        return -y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)

    return _flow(velocity, _near([5, 0, 0], 1, random_state), ROSSLER_SETTLING, steps, time_step)


def lorenz96(
    steps: int, channels: int = 10, forcing: float = 8.0, time_step: float = 0.05, random_state: Any = None
) -> Floats:
    """(steps, channels) of the ring dx[i]/dt = (x[i+1] - x[i-2]) x[i-1] - x[i] + forcing."""
    channels = checks.whole("channels", channels, least=4, most=MOST_ORDER)
    forcing = checks.number("forcing", forcing, most=100)

    def velocity(*x: float) -> ArrayLike:
        return np.asarray((np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + forcing)

    return _flow(velocity, _near([forcing] * channels, 1, random_state), LORENZ_SETTLING, steps, time_step)


def henon(steps: int, random_state: Any = None) -> Floats:
    """(steps, 2) of the Hénon map (x, y) -> (1 - 1.4 x² + y, 0.3 x), from a random start."""
    points = np.tile(_near([0, 0], 0.01, random_state), (HENON_SETTLING + _checked_steps(steps, 2), 1))
    for (x, y), following in pairwise(points):
        following[:] = 1 - 1.4 * x * x + y, 0.3 * x
    return points[HENON_SETTLING:]


def narma(steps: int, order: int = 10, random_state: Any = None) -> tuple[Floats, Floats]:
    """Inputs u, uniform in [0, 0.5], and outputs y, each (steps,). With n the order,

        y[t] = a y[t-1] + b y[t-1] (y[t-1] + ... + y[t-n]) + c u[t] u[t-n+1] + d

    so y[t] is the output that follows input t. a, b, c, d are 0.3, 0.05, 1.5, 0.1 up to order 10, and
    0.2, 0.04, 1.5, 0.001 above. Where the system would run away, the inputs that led there are drawn again.
    """
    steps, order = _checked_steps(steps, 3), checks.whole("order", order, least=2, most=MOST_ORDER)
    a, b, c, d = NARMA_SHORT if order <= NARMA_LONGEST_SHORT else NARMA_LONG
    generator = np.random.default_rng(checks.seed(random_state))
    u, y, escapes = [0.0] * order, [0.0] * order, 0
    while len(y) < order + steps:
        u.append(0.5 * generator.random())
        y.append(a * y[-1] + b * y[-1] * sum(y[-order:]) + c * u[-1] * u[-order] + d)
        if y[-1] > NARMA_ESCAPED:
            keep, escapes = max(order, len(y) - NARMA_REDRAWN_STEPS), escapes + 1
            del u[keep:], y[keep:]
            if escapes > NARMA_ATTEMPTS + steps // NARMA_REDRAWN_STEPS:
                raise EchowellError(f"the system of order={order} keeps running away: lower the order")
    return np.array(u[order:]), np.array(y[order:])


def _near(point: list[float], spread: float, random_state: Any) -> Floats:
    return np.random.default_rng(checks.seed(random_state)).normal(point, spread)


def _flow(
    velocity: Callable[..., ArrayLike], start: Floats, settling: float, steps: int, time_step: float
) -> Floats:
    steps, time_step = _checked_steps(steps, len(start)), checks.number("time_step", time_step, above=True)
    checks.number("steps × time_step", steps * time_step, most=MOST_TIME)
    times = settling + time_step * np.arange(steps)
    run = solve_ivp(
        lambda _, at: velocity(*at), (0, times[-1]), start, "DOP853", times, rtol=1e-10, atol=1e-10
    )
    return np.ascontiguousarray(run.y.T)


def _checked_steps(steps: Any, values_per_step: int) -> int:
    count = checks.whole("steps", steps, most=MOST_STEPS)
    limits.require_memory(VALUE_BYTES * values_per_step * count, f"steps={count:,}", "ask for fewer steps")
    return count

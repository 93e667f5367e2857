"""The dynamical systems on which reservoirs are usually compared."""

from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from echowell import checks
from echowell.arrays import Floats
from echowell.errors import EchowellError
from echowell.runtime import limits

# Time spent settling on to the attractor, before the first step that is returned.
MACKEY_GLASS_SETTLING, LORENZ_SETTLING = 500, 20.0
MACKEY_GLASS_SUBSTEPS = 10
# The coefficients of y(t), y(t) Σy and u u, and the constant. Long sums need the second set to stay finite.
NARMA_SHORT, NARMA_LONG, NARMA_LONGEST_SHORT = (0.3, 0.05, 1.5, 0.1), (0.2, 0.04, 1.5, 0.001), 10
NARMA_ESCAPED, NARMA_REDRAWN_STEPS, NARMA_ATTEMPTS = 2.0, 100, 1000
MOST_STEPS, MOST_DELAY, MOST_ORDER, LORENZ_MOST_TIME = 10**8, 10**6, 10**4, 10**6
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
    steps, time_step = _checked_steps(steps, 3), checks.number("time_step", time_step, above=True)
    checks.number("steps × time_step", steps * time_step, most=LORENZ_MOST_TIME)
    times = LORENZ_SETTLING + time_step * np.arange(steps)

    def velocity(_: float, point: Floats) -> tuple[float, float, float]:
        x, y, z = point
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    start = np.random.default_rng(checks.seed(random_state)).normal([0, 0, 25], 5)
    solution = solve_ivp(velocity, (0, times[-1]), start, "DOP853", times, rtol=1e-10, atol=1e-10)
    return np.ascontiguousarray(solution.y.T)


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


def _checked_steps(steps: Any, values_per_step: int) -> int:
    count = checks.whole("steps", steps, most=MOST_STEPS)
    limits.require_memory(VALUE_BYTES * values_per_step * count, f"steps={count:,}", "ask for fewer steps")
    return count

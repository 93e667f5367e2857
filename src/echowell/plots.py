"""Pictures. Each function draws on the Matplotlib axes given, or on new ones, and returns them."""

from datetime import date
from typing import Any

import numpy as np
import scipy.linalg
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from echowell import checks
from echowell.arrays import Array, Floats
from echowell.reservoir import Reservoir
from echowell.reservoir.sequences import as_sequence

__all__ = ["forecast", "spectrum", "states"]

# The margin above a forecast, as a share of its range, in which the legend hides no data.
LEGEND_ROOM = 0.18


def states(states: ArrayLike, units: int = 8, *, axes: Axes | None = None) -> Axes:
    """A few units, spread over the reservoir, from one sequence's (time, units) states."""
    values = as_sequence("states", states)
    shown = np.unique(np.linspace(0, values.shape[1] - 1, checks.whole("units", units)).astype(int))
    axes = axes or _new_axes()
    axes.plot(values[:, shown], linewidth=0.9)
    axes.set(xlabel="step", ylabel="state")
    return axes


def spectrum(reservoir: Reservoir, *, axes: Axes | None = None) -> Axes:
    """The eigenvalues of a fitted reservoir's recurrent weights, and the unit circle."""
    if not isinstance(reservoir, Reservoir):
        raise checks.refuse("reservoir", reservoir, "a fitted Reservoir, such as an estimator's reservoir_")
    values = scipy.linalg.eigvals(reservoir.recurrent_weights_.toarray())
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 361))
    axes = axes or _new_axes()
    axes.plot(circle.real, circle.imag, color="grey", linewidth=0.8)
    axes.scatter(values.real, values.imag, s=8)
    axes.set(
        aspect="equal",
        xlabel="real part",
        ylabel="imaginary part",
        title=f"spectral radius {np.abs(values).max():.4g}",
    )
    return axes


def forecast(
    history: Any,
    forecast: Any,
    interval: tuple[Any, Any] | None = None,
    *,
    times: Any = None,
    axes: Axes | None = None,
) -> Axes:
    """One channel's history and forecast, with the interval shaded.

    `times` are those of the history and then the forecast. By default they are pandas indexes, or steps.
    """
    past, future = as_sequence("history", history, 1)[:, 0], as_sequence("forecast", forecast, 1)[:, 0]
    if times is None and hasattr(history, "iloc") and hasattr(forecast, "iloc"):
        times = history.index.append(forecast.index)
    times = _times(times, len(past) + len(future))
    limits = None if interval is None else _limits(interval, len(future))
    axes = axes or _new_axes()
    axes.plot(times[: len(past)], past, color="0.3", linewidth=1, label="history")
    axes.plot(
        times[len(past) :],
        future,
        color="tab:blue",
        marker="o" if len(future) == 1 else None,
        label="forecast",
    )
    if limits is not None:
        # A band over one step has no width but that of its outline.
        outline = 6 if len(future) == 1 else 0
        axes.fill_between(
            times[len(past) :],
            limits[0],
            limits[1],
            color="tab:blue",
            alpha=0.2,
            linewidth=outline,
            label="interval",
        )
    if isinstance(times[0], date | np.datetime64):
        zone = getattr(times[0], "tzinfo", None)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator(), zone))  # type: ignore[no-untyped-call]
    elif isinstance(times[0], str | np.integer):  # Matplotlib would tick every label, or half steps.
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
    axes.margins(y=LEGEND_ROOM)
    axes.legend(loc="upper left", ncols=3, fontsize="small", frameon=False)
    return axes


def _times(times: Any, steps: int) -> Array:
    if times is None:
        return np.arange(steps)
    values = np.asarray(times.to_timestamp() if hasattr(times, "to_timestamp") else times)
    if values.shape != (steps,):
        raise checks.refuse("times", times, f"{steps} times: those of the history, and then of the forecast")
    return values


def _limits(interval: Any, steps: int) -> Floats:
    limits = checks.finite("interval", interval)
    if limits.shape not in ((2, steps), (2, steps, 1)):
        raise checks.refuse("interval", interval, f"a pair (lower, upper), each of {steps} steps")
    return limits.reshape(2, steps)


def _new_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]

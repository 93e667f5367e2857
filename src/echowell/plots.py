"""Pictures. Each function draws on the Matplotlib axes given, or on new ones, and returns them."""

from typing import Any

import numpy as np
import scipy.linalg
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from echowell import checks
from echowell.reservoir import Reservoir
from echowell.reservoir.sequences import as_sequence

__all__ = ["forecast", "spectrum", "states"]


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
    check_is_fitted(reservoir)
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
        times = times.to_timestamp() if hasattr(times, "to_timestamp") else times
    times = np.arange(len(past) + len(future)) if times is None else np.asarray(times)
    axes = axes or _new_axes()
    axes.plot(times[: len(past)], past, color="0.3", linewidth=1, label="history")
    axes.plot(
        times[len(past) :],
        future,
        color="tab:blue",
        marker="o" if len(future) == 1 else None,
        label="forecast",
    )
    if interval is not None:
        lower, upper = (as_sequence("interval", limit, 1)[:, 0] for limit in interval)
        axes.fill_between(times[len(past) :], lower, upper, color="tab:blue", alpha=0.2, label="interval")
    if times.dtype.kind in "MO":
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.legend(loc="upper left", ncols=3, fontsize="small")
    return axes


def _new_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]

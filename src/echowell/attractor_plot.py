"""The picture of an attractor, which `plots` exports."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from echowell.reservoir.inputs import as_sequence


def attractor(
    actual: ArrayLike, forecast: ArrayLike, *, axes: Sequence[Axes] | None = None
) -> Sequence[Axes]:
    """A (time, channels) series beside its forecast, on two axes: the last channel against the first.

    A single channel is drawn against its own earlier value, about a quarter of a cycle before.
    """
    from matplotlib import pyplot

    truth = as_sequence("actual", actual)
    crossings = int(np.diff(truth[:, 0] > truth[:, 0].mean()).sum())
    delay = max(1, len(truth) // (2 * crossings + 2)) if truth.shape[1] == 1 else 0
    labels = (f"{delay} step(s) before", "value") if delay else ("first channel", "last channel")
    is_smooth = np.diff(truth[:, 0]).var() < truth[:, 0].var()  # Lines between a map's points would hide it.
    axes = pyplot.subplots(1, 2, sharex=True, sharey=True, layout="constrained")[1] if axes is None else axes
    runs = {"actual": truth, "forecast": as_sequence("forecast", forecast, truth.shape[1])}
    for own, (title, run), colour in zip(axes, runs.items(), ("0.25", "tab:blue"), strict=True):
        own.plot(run[: -delay or None, 0], run[delay:, -1], "-" if is_smooth else ".", c=colour, lw=0.5, ms=2)
        own.set(title=title, xlabel=labels[0], ylabel=labels[1])
    return axes

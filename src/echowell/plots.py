"""Pictures. Each is drawn on the Matplotlib axes given, or on new ones, and the axes are returned."""

import io
import warnings
from collections.abc import Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

import echowell
from echowell import checks
from echowell.arrays import Array, Floats
from echowell.data.answer import Answer, Curve
from echowell.data.escaping import printable
from echowell.errors import EchowellError, warn
from echowell.reservoir.inputs import as_sequence
from echowell.runtime.files import write_atomically

__all__ = ["answer", "attractor", "confusion", "coverage", "explanation", "forecast", "spectrum", "states"]

# The margin above a forecast, as a share of its range, in which the legend hides no data.
LEGEND_ROOM = 0.18
MOST_SERIES_DRAWN = 12
MOST_CLASSES_DRAWN, MOST_CLASSES_COUNTED, LONGEST_TICK = 200, 60, 32
CONCISE_DATES = rc_context({"date.converter": "concise"})


def states(states: ArrayLike, units: int = 8, *, axes: Axes | None = None) -> Axes:
    """A few units, spread over the reservoir, from one sequence's (time, units) states."""
    values = as_sequence("states", states)
    shown = np.unique(np.linspace(0, values.shape[1] - 1, checks.whole("units", units)).astype(int))
    axes = axes or _new_axes()
    axes.plot(values[:, shown], linewidth=0.9)
    axes.set(xlabel="step", ylabel="state")
    return axes


def explanation(sequence: ArrayLike, weights: ArrayLike, *, axes: Axes | None = None) -> Axes:
    """One sequence, (time, channels) or (time,), and under it the weights that `explain` gave its steps."""
    values, heights = checks.numeric("sequence", sequence), checks.finite("weights", weights)
    if values.ndim not in (1, 2) or heights.shape != values.shape[:1]:
        raise checks.refuse("weights", weights, "one number for each step of the sequence")
    axes = axes or _new_axes()
    axes.plot(values, linewidth=1, color="0.25" if values.size == len(values) else None)
    axes.set_ylabel("value")
    axes.tick_params(labelbottom=False)
    below, steps = axes.inset_axes((0, -0.42, 1, 0.38), sharex=axes), np.arange(len(values))
    for side, colour in (np.maximum, "tab:red"), (np.minimum, "tab:blue"):
        below.fill_between(steps, side(heights, 0), step="mid", color=colour, linewidth=0)
    below.set(xlabel="step", ylabel="weight")
    return axes


def spectrum(reservoir: "echowell.Reservoir", *, axes: Axes | None = None) -> Axes:
    """The eigenvalues of a fitted reservoir's recurrent weights, and the unit circle."""
    if not isinstance(reservoir, echowell.Reservoir):  # Looked up late, since it imports scikit-learn.
        raise checks.refuse("reservoir", reservoir, "a fitted Reservoir, such as an estimator's reservoir_")
    values = scipy.linalg.eigvals(reservoir.recurrent_weights_.toarray())
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 361))
    axes = axes or _new_axes()
    axes.plot(circle.real, circle.imag, color="grey", linewidth=0.8)
    axes.scatter(values.real, values.imag, s=8)
    axes.set(aspect="equal", xlabel="real part", ylabel="imaginary part")
    axes.set_title(f"spectral radius {np.abs(values).max():.4g}")
    return axes


def attractor(actual: ArrayLike, forecast: ArrayLike, *, axes: Any = None) -> Any:
    """A (time, channels) series beside its forecast, on a pair of axes: the last channel against the first.

    A single channel is drawn against its own earlier value, about a quarter of a cycle before.
    """
    if axes is not None and np.size(axes) != 2:
        raise checks.refuse("axes", axes, "a pair, such as figure.subplots(1, 2)")
    truth = as_sequence("actual", actual)
    crossings = int(np.diff(truth[:, 0] > truth[:, 0].mean()).sum())
    delay = max(1, len(truth) // (2 * crossings + 2)) if truth.shape[1] == 1 else 0
    labels = (f"{delay} step(s) before", "value") if delay else ("first channel", "last channel")
    is_smooth = np.diff(truth[:, 0]).var() < truth[:, 0].var()  # Lines between a map's points would hide it.
    runs = {"actual": truth, "forecast": as_sequence("forecast", forecast, truth.shape[1])}
    axes = _new_axes(ncols=2, sharex=True, sharey=True) if axes is None else axes
    for own, (title, run), colour in zip(np.ravel(axes), runs.items(), ("0.25", "tab:blue"), strict=True):
        own.plot(run[: -delay or None, 0], run[delay:, -1], "-" if is_smooth else ".", c=colour, lw=0.5, ms=2)
        own.set(title=title, xlabel=labels[0], ylabel=labels[1])
    return axes


def forecast(
    history: Any,
    forecast: Any,
    interval: tuple[Any, Any] | None = None,
    *,
    times: Any = None,
    axes: Any = None,
) -> Any:
    """A series' history and forecast, with the interval shaded.

    Each series and channel gets its own axes: up to twelve, or as many as are given in `axes`. Several axes
    are returned as an array. `times` has a time for each step of the history and then of the forecast. The
    default is the series' own dates, or else step numbers.
    """
    from echowell.forecast.frames import read_rows

    future = read_rows("forecast", forecast)
    count, is_one = len(future.batch) * future.batch.channels, axes is None or isinstance(axes, Axes)
    shown = min(count, MOST_SERIES_DRAWN if axes is None else np.size(axes))
    if interval is not None and not (isinstance(interval, Sized) and len(interval) == 2):
        raise checks.refuse("interval", interval, "a pair (lower, upper)")
    given = [("history", history), ("forecast", forecast)]
    given += [("interval", side) for side in (() if interval is None else interval)]
    curves = [read_rows(name, series).curves(name, future, shown) for name, series in given]
    grid = np.ravel(_new_axes((10, 1.5 + 2 * shown) if count > 1 else None, shown) if axes is None else axes)
    for own, past, coming, *limits in zip(grid, *curves, strict=False):
        if any(len(side.values) != len(coming.values) for side in limits):
            raise checks.refuse("interval", interval, f"a pair (lower, upper) of {len(coming.values)} steps")
        parts = [curve.values for curve in (coming, *limits)]
        _draw_forecast(replace(past, times=_times(times, past, coming), forecast=parts), own, own is grid[0])
        if count > 1 or not is_one:
            own.set_ylabel(printable(coming.name), parse_math=False)
    return grid[0] if is_one and shown == 1 else grid


@CONCISE_DATES
def _draw_forecast(curve: Curve, axes: Axes, has_legend: bool) -> None:
    (future, *limits), (before, after) = curve.forecast, np.split(curve.times, [len(curve.values)])
    axes.plot(before, curve.values, color="0.3", linewidth=1, label="history")
    axes.plot(after, future, color="tab:blue", marker="o" if len(future) == 1 else None, label="forecast")
    if limits:
        # A band over one step has no width but that of its outline.
        outline = 6 if len(future) == 1 else 0
        axes.fill_between(after, *limits, color="tab:blue", alpha=0.2, linewidth=outline, label="interval")
    for colour, (name, part) in enumerate(curve.parts.items(), 1):
        if part.any():
            label = printable(name).replace("$", r"\$")
            axes.plot(after, part, color=f"C{colour}", linewidth=0.9, label=label)
    if isinstance(curve.times[0], str | np.integer):  # Matplotlib would tick every label, or half steps.
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
    if has_legend:
        axes.margins(y=LEGEND_ROOM)
        axes.legend(loc="upper left", ncols=3 + min(len(curve.parts), 5), fontsize="small", frameon=False)


def answer(answer: Answer) -> Figure:
    """A new figure of the series in a model's answer, each on its own scale. Returns the figure.

    A forecast is drawn with its interval. A detector's episodes are red on the channels that are to blame.
    At most twelve are drawn: a forecast's first series, or the channels with the most episodes.
    """
    if not (curves := answer.curves()):
        raise EchowellError("this answer has no series to draw")
    by_alarms = sorted(curves, key=lambda curve: -sum(label == "alarm" for *_, label in curve.spans))
    most = MOST_SERIES_DRAWN + (curves[-1].threshold is not None)
    shown = [curve for curve in curves if any(curve is each for each in by_alarms[:most])]
    is_forecast = bool(curves[0].forecast)
    figure = new_figure((10, 1.5 + (2 if is_forecast else 1.1) * len(shown)))
    rows = figure.subplots(len(shown), squeeze=False, sharex=not is_forecast)[:, 0]
    for curve, axes in zip(shown, rows, strict=True):
        if is_forecast:
            _draw_forecast(curve, axes, axes is rows[0])
        else:
            _draw_marked(curve, axes)
        axes.set_ylabel(printable(curve.name), parse_math=False)
    notes = [f"{len(shown)} of the series"] if len(shown) < len(curves) else []
    if curves[-1].threshold is not None:
        notes.insert(0, f"{len(curves[-1].spans):,} episode(s), in red on the channels to blame")
    figure.suptitle("; ".join(notes))
    figure.align_ylabels()
    return figure


@CONCISE_DATES
def _draw_marked(curve: Curve, axes: Axes) -> None:
    axes.plot(curve.times, curve.values, color="0.25", linewidth=0.8)
    labels = list(dict.fromkeys(label for *_, label in curve.spans))
    for first, last, label in curve.spans:
        colour = {"alarm": "tab:red", "": "0.6"}.get(label, f"C{labels.index(label)}")
        axes.axvspan(curve.times[first], curve.times[last], color=colour, alpha=0.25)
    if curve.threshold is not None:
        axes.axhline(curve.threshold, color="tab:red", linestyle="--", linewidth=0.8)


def confusion(
    true: Any, predicted: Any, counts: ArrayLike | None = None, *, axes: Axes | None = None
) -> Axes:
    """How often each true class was taken for each other, shaded by the share of the true class's rows.

    `counts` says how many rows have each pair of labels. Only the 200 most mistaken classes are drawn.
    """
    true, predicted = ([str(label) for label in labels] for labels in (true, predicted))
    if not true or len(true) != len(predicted):
        raise checks.refuse("predicted", predicted, f"one label for each of the {len(true)} true ones")
    labels = sorted({*true, *predicted}, key=lambda label: (label.isdigit() and len(label), label))
    place = {label: index for index, label in enumerate(labels)}
    pairs = [[place[label] for label in side] for side in (true, predicted)]
    weights = checks.sample_weight(counts, len(true))
    whole = scipy.sparse.csr_array((weights, tuple(pairs)), shape=(len(labels), len(labels)))
    totals = whole.sum(axis=1)
    mistakes = totals + whole.sum(axis=0) - 2 * whole.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES_DRAWN])
    table = whole[shown][:, shown].toarray()
    shares = table / np.where(totals > 0, totals, 1)[shown, None]
    axes = axes or _new_axes(confusion_size(len(labels)))
    # The square root keeps a mistake of a few percent visible beside a full diagonal.
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="nearest")
    axes.figure.colorbar(image, fraction=0.04, format=PercentFormatter(1), label="share of the true class")
    _write_confusion(axes, [labels[index] for index in shown], table, shares)
    if len(shown) < len(labels):
        axes.set_title(f"the {len(shown)} most mistaken of {len(labels):,} classes")
    return axes


def confusion_size(classes: int) -> tuple[float, float]:
    """In inches, for a figure on which every label can be read."""
    side = 5 + (0.25 if classes <= MOST_CLASSES_COUNTED else 0.125) * min(classes, MOST_CLASSES_DRAWN)
    return side + 1, side


def coverage(table: Any, *, axes: Axes | None = None) -> Axes:
    """How the accuracy rises as a higher threshold answers fewer rows, from a classifier's `coverage_`."""
    frame = pd.DataFrame(table).reset_index() if isinstance(table, pd.DataFrame | list) else pd.DataFrame()
    if not {"threshold", "answered", "accuracy"} <= set(frame):
        raise checks.refuse("table", table, "a classifier's coverage_")
    frame, axes = frame.set_index("threshold").astype(float), axes or _new_axes()
    axes.plot(frame["accuracy"], marker="o", label="answers that are right", clip_on=False)
    axes.plot(frame["answered"], marker="s", label="rows that are answered", clip_on=False)
    axes.set(xlabel="threshold of probability", xlim=(0, 1), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend()
    return axes


def new_figure(size: tuple[float, float] | None = None) -> Figure:
    """A figure that needs no screen, and that pyplot does not keep."""
    return Figure(figsize=size, layout="constrained")


def save_figure(figure: Figure, path: Path) -> None:
    """Write a .png, .svg or .pdf file. If that fails, an earlier file of the same name stays whole.

    Warns once if the font lacks some of the labels' letters.
    """
    kind, picture = path.suffix[1:].lower(), io.BytesIO()
    # An SVG file that keeps its text as text is shown in the viewer's fonts, which cover every script.
    with (
        rc_context({"svg.fonttype": "none"}),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        figure.savefig(picture, format=kind, dpi=120, bbox_inches="tight")
    write_atomically(path, picture.getvalue(), "picture")
    if kind != "svg" and any("missing from" in str(warning.message) for warning in caught or ()):
        warn(f"the font lacks some of the labels' letters, which {path} shows as boxes: draw a .svg file")


def _write_confusion(axes: Axes, labels: list[str], table: Floats, shares: Floats) -> None:
    size = 10 if len(labels) <= 10 else 7
    half = LONGEST_TICK // 2  # Long labels often differ only at one end.
    ticks = [text if len(text) <= LONGEST_TICK else f"{text[:half]}…{text[1 - half :]}" for text in labels]
    ticks = list(map(printable, ticks))
    upright = sum(map(len, ticks)) > LONGEST_TICK
    axes.set_xticks(range(len(ticks)), ticks, parse_math=False, fontsize=size, rotation=90 * upright)
    axes.set_yticks(range(len(ticks)), ticks, parse_math=False, fontsize=size)
    axes.set(xlabel="predicted", ylabel="true")
    if len(labels) <= MOST_CLASSES_COUNTED:
        for row, column in np.argwhere(table):
            colour = "white" if shares[row, column] > 0.35 else "black"
            text = f"{table[row, column]:.10g}"
            fitting = size if len(labels) <= 10 else min(size, 26 / len(text))
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=fitting)


def _times(times: Any, past: Curve, coming: Curve) -> Array:
    """The times that were given, or else the curves' own, or else steps."""
    steps = len(past.values) + len(coming.values)
    if times is None:
        are_dated = past.times is not None and coming.times is not None
        times = past.times.append(coming.times) if are_dated else np.arange(steps)
    values = np.asarray(times.to_timestamp() if hasattr(times, "to_timestamp") else times)
    if values.shape != (steps,):
        raise checks.refuse("times", times, f"{steps} times: those of the history, and then of the forecast")
    return values


def _new_axes(size: tuple[float, float] | None = None, rows: int = 1, **grid: Any) -> Any:
    from matplotlib import pyplot

    return pyplot.subplots(rows, figsize=size, layout="constrained", **grid)[1]

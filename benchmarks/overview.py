"""The README's picture of accuracy against time, from what three other benchmarks left in `results`.

make bench-few ARGS="--methods default tf-idf sentence-vectors setfit --draws 1 \\
    --sets sst5 tweeteval_emotion hint3_curekart"
make bench-classify ARGS=--peers
make bench-panels ARGS="--parts time"
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

RESULTS = Path("results")
TEXTS = {
    "default": "echowell",
    "tf-idf": "TF-IDF",
    "sentence-vectors": "sentence vectors",
    "setfit": "SetFit",
}
SERIES = {"default": "echowell", "fast": "echowell, fast"}

Points = dict[str, tuple[float, float]]
"""Each method's seconds and score."""


def texts() -> tuple[str, str, Points]:
    """On the sets that SetFit was run on."""
    paths = sorted(RESULTS.glob("few-labels/*-0-setfit.json"))
    paths = [path for path in paths if int(path.name.split("-")[-3]) > 500]  # Not those of 8 a class.
    points = {}
    for method, name in TEXTS.items():
        runs = [json.loads(path.with_stem(path.stem.replace("setfit", method)).read_text()) for path in paths]
        points[name] = tuple(pd.DataFrame(runs)[["seconds", "accuracy"]].mean())
    return f"Texts: up to 1,000 rows, mean of {len(paths)} sets", "accuracy, %", points


def series() -> tuple[str, str, Points]:
    sets = json.loads((RESULTS / "classify-series-0.json").read_text()).values()
    points = {
        SERIES.get(method, method): (
            sum(each[method]["seconds"] for each in sets),
            float(np.mean([each[method]["accuracy"] for each in sets])),
        )
        for method in next(iter(sets))
    }
    return f"Classifying series: {len(sets)} sets", "accuracy, %", points


def forecasts() -> tuple[str, str, Points]:
    runs = json.loads((RESULTS / "panels.json").read_text())
    points = {name: (run["seconds"], run["MASE"]) for name, run in runs.items()}
    return "Forecasting: 1,428 monthly series", "error (MASE), lowest at the top", points


figure = Figure(figsize=(11, 3.4), layout="constrained")
for axes, (title, measure, points) in zip(
    figure.subplots(1, 3), (texts(), series(), forecasts()), strict=True
):
    for name, point in points.items():
        colour = "tab:blue" if name.startswith("echowell") else "0.45"
        axes.plot(*point, "o", color=colour, markersize=8)
        axes.annotate(name, point, (0, 8), textcoords="offset points", ha="center", color=colour)
    axes.set(title=title, xlabel="seconds on 2 cores", ylabel=measure, xscale="log")
    axes.margins(0.25)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.spines[["top", "right"]].set_visible(False)
figure.axes[2].invert_yaxis()
figure.savefig(RESULTS / "overview.png", dpi=110)

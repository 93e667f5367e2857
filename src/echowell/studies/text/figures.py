"""The study's plots."""

from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from echowell.studies.text.plan import EMBEDDINGS
from echowell.studies.text.records import Record
from echowell.studies.text.slides import TITLES
from echowell.studies.text.tables import MODELS, by_embedding, name_of, on_bert

COLOURS = dict(zip(MODELS, ("C7", "C0", "C1", "C4", "C5", "C2", "C3"), strict=True))
MARKERS = dict(zip(MODELS, "so^vXDP", strict=True))


def save_figures(study: Record, folder: Path) -> None:
    figures = {
        "accuracy-by-size": _panels(on_bert(study), "units"),
        "accuracy-by-time": _panels(on_bert(study), "seconds"),
        "embeddings": _embeddings(by_embedding(study)),
        "distortion": _distortion(study["distortion"]),
    }
    for name, figure in figures.items():
        if figure is None:
            (folder / f"{name}.png").unlink(missing_ok=True)  # An earlier run's would pass for this one's.
        else:
            figure.savefig(folder / f"{name}.png", dpi=110)


def _panels(results: list[Record], across: str) -> Figure | None:
    datasets = [dataset for dataset in TITLES if any(each["dataset"] == dataset for each in results)]
    if not datasets:
        return None
    figure = Figure(figsize=(2.6 + 3.4 * len(datasets), 3.8), layout="constrained")
    legend: dict[str, Artist] = {}
    for axes, dataset in zip(figure.subplots(1, len(datasets), squeeze=False)[0], datasets, strict=True):
        own = [each for each in results if each["dataset"] == dataset]
        for model in MODELS:
            if its := [each for each in own if each["model"] == model]:
                _draw(axes, its, across)
        caveat = "\n(differs from the slides: see the tables)" if any(each["caveats"] for each in own) else ""
        axes.set_title(TITLES[dataset] + caveat, fontsize="medium")
        axes.set(ylabel="test accuracy (%)", xlabel=across if across == "units" else "seconds of training")
        axes.locator_params(axis="x", nbins=5)
        seconds = [each["seconds"] for each in own]
        if across == "seconds" and max(seconds) > 10 * min(seconds):  # Then a power of ten is in view.
            axes.set_xscale("log")
            axes.tick_params(axis="x", which="minor", labelbottom=False)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    figure.legend([*legend.values()], [*legend], loc="outside right center", fontsize="small", frameon=False)
    return figure


def _draw(axes: Axes, results: list[Record], across: str) -> None:
    first, model = results[0], results[0]["model"]
    label, colour = name_of(first).replace(f"-{first['units']}", ""), COLOURS[model]
    theirs = [each for each in results if each["slides"]] if across == "units" else []
    if across == "units" and not first["units"]:
        axes.axhline(100 * first["accuracy"], color=colour, linewidth=1, label=label)
        for each in theirs:
            axes.axhline(100 * each["slides"]["accuracy"], color=colour, ls=":", label=f"{label} (slides)")
        return
    axes.errorbar(
        [each[across] for each in results],
        [100 * each["accuracy"] for each in results],
        [100 * (each["accuracy_sd"] or 0) for each in results],
        color=colour,
        marker=MARKERS[model],
        linestyle="-" if len(results) > 1 else "",
        label=label,
    )
    if theirs:
        points = [(each["units"], 100 * each["slides"]["accuracy"]) for each in theirs]
        axes.plot(*zip(*points, strict=True), "o:", color=colour, fillstyle="none", label=f"{label} (slides)")


def _embeddings(results: list[Record]) -> Figure | None:
    if not results:
        return None
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.errorbar(
        [EMBEDDINGS[each["embedding"]] for each in results],
        [100 * each["accuracy"] for each in results],
        [100 * (each["accuracy_sd"] or 0) for each in results],
        fmt="o",
    )
    title = f"IMDb, {results[0]['train_rows']:,} training rows, {results[0]['units']:,} units"
    axes.set(ylabel="test accuracy (%)", title=title)
    axes.margins(x=0.1)
    axes.grid(axis="y", alpha=0.3)
    return figure


def _distortion(results: list[Record]) -> Figure | None:
    if not results:
        return None
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    results = sorted(results, key=lambda each: each["units"])
    units, errors, spreads = (
        [each[name] or 0 for each in results] for name in ("units", "error", "error_sd")
    )
    axes.errorbar(units, errors, spreads, fmt="o-")
    axes.set(xlabel="units", ylabel="mean squared error", title="Distortion of cosine distances", ylim=0)
    return figure

"""The results as tables and plots, beside the slides' figures. A lettered note marks each difference."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from echowell.plots import save_figure
from echowell.runtime.files import remove_picture
from echowell.studies.text.bench import Record, matching
from echowell.studies.text.plan import EMBEDDINGS, EMBEDDINGS_DATASET, GLOVE_DATASETS, PARTS
from echowell.studies.text.slides import TITLES

MODELS = {
    "ridge": "RR-baseline",
    "esn": "ESN-{units}",
    "no-recurrence": "ESN-{units}, no recurrence",
    "bidirectional": "ESN-{units}, bidirectional",
    "last": "ESN-{units}, last state",
    "lstm": "Bi-LSTM",
    "fine-tuned": "BERT, fine-tuned",
}
COLOURS = dict(zip(MODELS, ("C7", "C0", "C1", "C4", "C5", "C2", "C3"), strict=True))
MARKERS = dict(zip(MODELS, "so^vXDP", strict=True))
TIMES_NOTE = (
    "The slides' times are from one NVIDIA V100 and leave out tokenising; ours are from this run's machine."
)
LSTM_NOTE = (
    "Our Bi-LSTM pays for one encoder pass, as the ESNs do. The slides give neither baseline's epochs."
)
SETTINGS = ("leak_rate", "spectral_radius", "input_scaling", "bias_scaling", "ridge")

Describe = Callable[[Record], str]


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    letters: dict[str, str] = field(default_factory=dict)

    def marked(self, cell: str, caveats: Iterable[str]) -> str:
        marks = [self.letters.setdefault(each, chr(ord("a") + len(self.letters))) for each in caveats]
        return f"{cell} [{','.join(sorted(marks))}]" if marks else cell

    @property
    def notes(self) -> list[str]:
        return [*(f"[{letter}] {caveat}" for caveat, letter in self.letters.items()), *self.remarks]

    def markdown(self) -> str:
        lines = [f"| {' | '.join(row)} |" for row in (self.header, ["---"] * len(self.header), *self.rows)]
        notes = ["", *(f"- {note}" for note in self.notes)] if self.notes else []
        return "\n".join([f"### {self.title}", "", *lines, *notes, ""])


def name_of(result: Record) -> str:
    return MODELS[result["model"]].format(units=result["units"])


def on_bert(study: Record) -> list[Record]:
    results = matching(study["results"], embedding="bert")
    return sorted(results, key=lambda each: (PARTS.index(each["model"]), each["units"]))


def by_embedding(study: Record) -> list[Record]:
    units = study["plan"]["small_units"]
    results = matching(study["results"], dataset=EMBEDDINGS_DATASET, model="esn", units=units)
    results.sort(key=lambda each: list(EMBEDDINGS).index(each["embedding"]))
    return results if "embeddings" in study["plan"]["parts"] else []


def tables(study: Record) -> list[Table]:
    plan, bert, largest = study["plan"], on_bert(study), max(study["plan"]["units"])
    times = _by_dataset("Training time, in seconds", bert, _seconds)
    if passes := {each["dataset"]: each["encoder_seconds"] for each in bert if each["encoder_seconds"]}:
        cells = {TITLES[dataset]: f"{seconds:,.1f}" for dataset, seconds in passes.items()}
        times.rows.append(["Encoder pass, included above", *(cells.get(own, "") for own in times.header[1:])])
    ratios = _by_dataset(f"Training time over ESN-{largest}'s", study["time_ratios"], _ratio)
    times.remarks, ratios.remarks = [TIMES_NOTE], [TIMES_NOTE, LSTM_NOTE]
    made = [
        _by_dataset("Test accuracy, in percent", bert, _accuracy),
        times,
        ratios,
        _embeddings(by_embedding(study), plan["small_units"]),
        *_glove(study["results"], largest),
        _distortion(study["distortion"]),
        _settings(study["results"]),
    ]
    return [table for table in made if table.rows]


def _by_dataset(title: str, results: list[Record], cell: Describe, name: Describe = name_of) -> Table:
    datasets = [dataset for dataset in TITLES if matching(results, dataset=dataset)]
    table = Table(f"{title} (the slides' in brackets)", ["Model", *map(TITLES.__getitem__, datasets)])
    rows: dict[str, dict[str, str]] = {}
    for each in results:
        rows.setdefault(name(each), {})[each["dataset"]] = table.marked(cell(each), each["caveats"])
    table.rows = [[row, *(cells.get(dataset, "") for dataset in datasets)] for row, cells in rows.items()]
    return table


def _accuracy(result: Record) -> str:
    spread = "" if result["accuracy_sd"] is None else f" ± {100 * result['accuracy_sd']:.2f}"
    theirs = f" ({100 * result['slides']['accuracy']:.2f})" if result["slides"] else ""
    return f"{100 * result['accuracy']:.2f}{spread}{theirs}"


def _seconds(result: Record) -> str:
    theirs = f" ({result['slides']['seconds']:,.1f})" if result["slides"] else ""
    return f"{result['seconds']:,.1f}{theirs}"


def _ratio(result: Record) -> str:
    return f"{result['ratio']:.1f}" + (f" ({result['slides']:.1f})" if result["slides"] else "")


def _embeddings(results: list[Record], units: int) -> Table:
    table = Table(f"Embeddings on IMDb, with {units:,} units", ["Embedding", "Accuracy", "Seconds"])
    table.rows = [
        [EMBEDDINGS[each["embedding"]], table.marked(_accuracy(each), each["caveats"]), _seconds(each)]
        for each in results
    ]
    table.remarks = ["These five are our choice. Only BERT's figure, in brackets, is in the slides' tables."]
    return table


def _glove(results: list[Record], units: int) -> list[Table]:
    def name(result: Record) -> str:
        return f"{EMBEDDINGS[result['embedding']]}, ESN-{units}"

    esns = [each for each in matching(results, model="esn", units=units) if each["dataset"] in GLOVE_DATASETS]
    glove = matching(esns, embedding="glove")
    compared = [*glove, *matching(esns, embedding="bert")] if glove else []
    times = _by_dataset("GloVe against BERT: seconds", compared, _seconds, name)
    times.remarks = [TIMES_NOTE]
    return [_by_dataset("GloVe against BERT: accuracy", compared, _accuracy, name), times]


def _distortion(results: list[Record]) -> Table:
    table = Table("Distortion of cosine distances by the input weights", ["Units", "Mean squared error"])
    for each in results:
        spread = "" if each["error_sd"] is None else f" ± {each['error_sd']:.1e}"
        table.rows.append([f"{each['units']:,}", f"{each['error']:.2e}{spread}"])
        source = TITLES[each["dataset"]]
        table.remarks = [f"Between token vectors from {source}. The slides give only a plot."]
    return table


def _settings(results: list[Record]) -> Table:
    header = ["Model", "Leak", "Radius", "Input", "Bias", "Ridge", "Validation accuracy"]
    table = Table("Settings chosen on validation data", header)
    table.rows = [
        [
            f"{TITLES[each['dataset']]}, {EMBEDDINGS[each['embedding']]}, {name_of(each)}",
            *(f"{each['settings'][name]:.3g}" if name in each["settings"] else "" for name in SETTINGS),
            f"{100 * each['validation_accuracy']:.2f}",
        ]
        for each in results
        if "validation_accuracy" in each
    ]
    return table


def save_figures(study: Record, folder: Path) -> None:
    for name, plot, results in (
        ("accuracy-by-size", partial(_plot_accuracy, across="units"), on_bert(study)),
        ("accuracy-by-time", partial(_plot_accuracy, across="seconds"), on_bert(study)),
        ("embeddings", _plot_embeddings, by_embedding(study)),
        ("distortion", _plot_distortion, study["distortion"]),
    ):
        if results:
            plot(figure := Figure(figsize=(6, 3.6), layout="constrained"), results)
            save_figure(figure, folder / f"{name}.png")
        else:
            remove_picture(folder / f"{name}.png")


def _plot_accuracy(figure: Figure, results: list[Record], across: str) -> None:
    datasets = [dataset for dataset in TITLES if matching(results, dataset=dataset)]
    figure.set_size_inches(2.6 + 3.4 * len(datasets), 3.8)
    legend: dict[str, Artist] = {}
    for axes, dataset in zip(figure.subplots(1, len(datasets), squeeze=False)[0], datasets, strict=True):
        own = matching(results, dataset=dataset)
        for model in MODELS:
            if its := matching(own, model=model):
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


def _draw(axes: Axes, results: list[Record], across: str) -> None:
    first, model = results[0], results[0]["model"]
    label, colour = name_of(first).replace(f"-{first['units']}", ""), COLOURS[model]
    theirs = [each for each in results if each["slides"]] if across == "units" else []
    if across == "units" and not first["units"]:
        axes.axhline(100 * first["accuracy"], color=colour, linewidth=1, label=label)
        for each in theirs:
            axes.axhline(100 * each["slides"]["accuracy"], color=colour, ls=":", label=f"{label} (slides)")
        return
    places = [each[across] for each in results]
    style = f"{MARKERS[model]}-" if len(results) > 1 else MARKERS[model]
    axes.errorbar(places, *_percents(results), fmt=style, color=colour, label=label)
    if theirs:
        points = [(each["units"], 100 * each["slides"]["accuracy"]) for each in theirs]
        axes.plot(*zip(*points, strict=True), "o:", color=colour, fillstyle="none", label=f"{label} (slides)")


def _percents(results: list[Record]) -> tuple[list[float], list[float]]:
    """The accuracies, and their standard deviations."""
    return [100 * own["accuracy"] for own in results], [100 * (own["accuracy_sd"] or 0) for own in results]


def _plot_embeddings(figure: Figure, results: list[Record]) -> None:
    axes = figure.subplots()
    axes.errorbar([EMBEDDINGS[each["embedding"]] for each in results], *_percents(results), fmt="o")
    title = f"IMDb, {results[0]['train_rows']:,} training rows, {results[0]['units']:,} units"
    axes.set(ylabel="test accuracy (%)", title=title)
    axes.margins(x=0.1)
    axes.grid(axis="y", alpha=0.3)


def _plot_distortion(figure: Figure, results: list[Record]) -> None:
    points = sorted((each["units"], each["error"], each["error_sd"] or 0) for each in results)
    axes, (units, errors, spreads) = figure.subplots(), zip(*points, strict=True)
    axes.errorbar(units, errors, spreads, fmt="o-")
    axes.set(xlabel="units", ylabel="mean squared error", title="Distortion of cosine distances", ylim=0)

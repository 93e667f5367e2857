"""The results as tables and plots, beside the slides' figures. A lettered note marks each difference."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure

from echowell.plots import new_figure, save_figure
from echowell.studies.text.bench import Record
from echowell.studies.text.plan import BASELINES, EMBEDDINGS, EMBEDDINGS_DATASET, Plan
from echowell.studies.text.slides import TITLES

MODELS = {
    "ridge": "RR-baseline",
    "esn": "ESN{size}",
    "no-recurrence": "ESN{size}, no recurrence",
    "bidirectional": "ESN{size}, bidirectional",
    "last": "ESN{size}, last state",
    "lstm": "Bi-LSTM",
    "fine-tuned": "BERT, fine-tuned",
    "distortion": "Input weights of ESN{size}",
}
AXIS_LABELS = {"accuracy": "test accuracy", "seconds": "seconds of training", "error": "mean squared error"}
TIMES_NOTE = "The slides' times are from one NVIDIA V100 and leave out tokenising; ours are from this run."
LSTM_NOTE = "Our Bi-LSTM pays for one encoder pass, as the ESNs do. The slides give no baseline's epochs."
PLOT_NOTE = "How far the input weights change the cosine distances of tokens. The slides give only a plot."


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: Sequence[str] = ()

    def markdown(self) -> str:
        lines = [f"| {' | '.join(row)} |" for row in (self.header, ["---"] * len(self.header), *self.rows)]
        return "\n".join([f"### {self.title}", "", *lines, "", *(f"- {note}" for note in self.notes), ""])


def tables(plan: Plan, study: Record) -> list[Table]:
    results, units = _sorted(study["results"]), max(plan.sizes)
    bert = _with(results, embedding="bert")
    passes = {TITLES[each["dataset"]]: each["encoder_seconds"] for each in bert if each["encoder_seconds"]}
    pass_notes = [f"On {title}, BERT's pass is {time:,.1f} of the seconds." for title, time in passes.items()]
    ratios = [
        each | {"esn": esn, "caveats": dict.fromkeys(each["caveats"] + esn["caveats"])}
        for each in results
        for esn in _with(bert, dataset=each["dataset"], model="esn", units=units)
        if each["model"] in BASELINES
    ]
    made = [
        _by_dataset("Test accuracy, in percent (the slides' in brackets)", results, _accuracy),
        _by_dataset(
            "Seconds of training (the slides' in brackets)", results, _seconds, TIMES_NOTE, *pass_notes
        ),
        _by_dataset(f"Training time over ESN-{units}'s", ratios, _ratio, TIMES_NOTE, LSTM_NOTE),
        _by_dataset("Distortion, as a mean squared error", study["distortion"], _distortion, PLOT_NOTE),
    ]
    return [table for table in made if table.rows]


def _sorted(results: list[Record]) -> list[Record]:
    """BERT's first, and then by model and size."""
    order = [(embedding, model) for embedding in reversed(EMBEDDINGS) for model in MODELS]
    return sorted(results, key=lambda each: (order.index((each["embedding"], each["model"])), each["units"]))


def _with(results: list[Record], **wanted: Any) -> list[Record]:
    return [each for each in results if wanted.items() <= each.items()]


def _name(result: Record) -> str:
    name = MODELS[result["model"]].format(size=f"-{result['units']}")
    return name if result["embedding"] == "bert" else f"{name} on {EMBEDDINGS[result['embedding']]}"


def _by_dataset(title: str, results: list[Record], cell: Callable[[Record], str], *notes: str) -> Table:
    datasets = [dataset for dataset in TITLES if _with(results, dataset=dataset)]
    rows: dict[str, dict[str, str]] = {}
    letters: dict[str, str] = {}
    for each in results:
        marks = sorted(letters.setdefault(caveat, chr(ord("a") + len(letters))) for caveat in each["caveats"])
        text = f"{cell(each)} [{','.join(marks)}]" if marks else cell(each)
        rows.setdefault(_name(each), dict.fromkeys(datasets, ""))[each["dataset"]] = text
    return Table(
        title,
        ["Model", *(TITLES[dataset] for dataset in datasets)],
        [[name, *cells.values()] for name, cells in rows.items()],
        [*(f"[{letter}] {caveat}" for caveat, letter in letters.items()), *notes],
    )


def _accuracy(result: Record) -> str:
    spread = "" if result["accuracy_sd"] is None else f" ± {100 * result['accuracy_sd']:.2f}"
    theirs = f" ({100 * result['slides']['accuracy']:.2f})" if result["slides"] else ""
    return f"{100 * result['accuracy']:.2f}{spread}{theirs}"


def _seconds(result: Record) -> str:
    theirs = f" ({result['slides']['seconds']:,.1f})" if result["slides"] else ""
    return f"{result['seconds']:,.1f}{theirs}"


def _ratio(result: Record) -> str:
    esn = result["esn"]
    theirs = f" ({result['slides']['seconds'] / esn['slides']['seconds']:.1f})" if esn["slides"] else ""
    return f"{result['seconds'] / esn['seconds']:.1f}{theirs}"


def _distortion(result: Record) -> str:
    return f"{result['error']:.2e}" + ("" if result["error_sd"] is None else f" ± {result['error_sd']:.1e}")


def save_figures(plan: Plan, study: Record) -> None:
    bert = _with(results := _sorted(study["results"]), embedding="bert")
    small = _with(results[::-1], dataset=EMBEDDINGS_DATASET, model="esn", units=plan.small_units)
    embeddings = [each | {"embedding": EMBEDDINGS[each["embedding"]]} for each in small]
    for name, shown, across, up in (
        ("accuracy-by-size", bert, "units", "accuracy"),
        ("accuracy-by-time", bert, "seconds", "accuracy"),
        ("embeddings", embeddings if "embeddings" in plan.part_names else [], "embedding", "accuracy"),
        ("distortion", sorted(study["distortion"], key=lambda each: each["units"]), "units", "error"),
    ):
        if shown:
            save_figure(_figure(shown, across, up), plan.out / f"{name}.png")


def _figure(results: list[Record], across: str, up: str) -> Figure:
    """One key of the results against another, with a panel for each data set and a line for each model."""
    datasets = [dataset for dataset in TITLES if _with(results, dataset=dataset)]
    figure = new_figure((2.6 + 3.8 * len(datasets), 3.8))
    for axes, dataset in zip(figure.subplots(1, len(datasets), squeeze=False)[0], datasets, strict=True):
        own = _with(results, dataset=dataset)
        caveat = "\n(differs from the slides: see the tables)" if any(each["caveats"] for each in own) else ""
        axes.set_title(TITLES[dataset] + caveat, fontsize="medium")
        axes.set(xlabel=AXIS_LABELS.get(across, across), ylabel=AXIS_LABELS[up])
        for model, colour in zip(MODELS, TABLEAU_COLORS, strict=False):
            if its := _with(own, model=model):
                _draw_line(axes, its, across, up, colour)
    lines = {line.get_label(): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    figure.legend(handles=lines.values(), loc="outside right center", fontsize="small", frameon=False)
    return figure


def _draw_line(axes: Axes, results: list[Record], across: str, up: str, colour: str) -> None:
    label, style = MODELS[results[0]["model"]].format(size=""), "o" if across == "embedding" else "o-"
    places, heights = [each[across] for each in results], [each[up] for each in results]
    spreads = [each[f"{up}_sd"] or 0 for each in results]
    axes.errorbar(places, heights, spreads, fmt=style, color=colour, label=label)
    # The slides' times are from other hardware.
    if across != "seconds" and (known := [each for each in results if each["slides"]]):
        places, heights = [each[across] for each in known], [each["slides"][up] for each in known]
        axes.plot(places, heights, "o:", color=colour, fillstyle="none", label=f"{label} (slides)")

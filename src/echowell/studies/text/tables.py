"""The results as tables: the slides' figures in brackets, and a lettered note on any that differs in kind."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from echowell.studies.text.plan import EMBEDDINGS, EMBEDDINGS_DATASET, GLOVE_DATASETS, PARTS
from echowell.studies.text.records import Record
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
TIMES_NOTE = (
    "The slides' times are from one NVIDIA V100 and leave out tokenising; ours are from this run's machine."
)
LSTM_NOTE = (
    "Our Bi-LSTM pays for one encoder pass, as the ESNs do. The slides give neither baseline's epochs."
)
SETTINGS = ("leak_rate", "spectral_radius", "input_scaling", "bias_scaling", "ridge")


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
    results = (each for each in study["results"] if each["embedding"] == "bert")
    return sorted(results, key=lambda each: (PARTS.index(each["model"]), each["units"]))


def by_embedding(study: Record) -> list[Record]:
    wanted = EMBEDDINGS_DATASET, "esn", study["plan"]["small_units"]
    results = [each for each in study["results"] if (each["dataset"], each["model"], each["units"]) == wanted]
    results.sort(key=lambda each: list(EMBEDDINGS).index(each["embedding"]))
    return results if "embeddings" in study["plan"]["parts"] else []


def tables(study: Record) -> list[Table]:
    plan, bert = study["plan"], on_bert(study)
    times = _by_dataset("Training time, in seconds", bert, name_of, _seconds)
    if passes := {each["dataset"]: each["encoder_seconds"] for each in bert if each["encoder_seconds"]}:
        cells = {TITLES[dataset]: f"{seconds:,.1f}" for dataset, seconds in passes.items()}
        times.rows.append(
            ["Encoder pass, included above", *(cells.get(each, "") for each in times.header[1:])]
        )
    ratios = _by_dataset(
        f"Training time over ESN-{max(plan['units'])}'s", study["time_ratios"], name_of, _ratio
    )
    times.remarks, ratios.remarks = [TIMES_NOTE], [TIMES_NOTE, LSTM_NOTE]
    made = [
        _by_dataset("Test accuracy, in percent", bert, name_of, _accuracy),
        times,
        ratios,
        _embeddings(by_embedding(study), plan["small_units"]),
        *_glove(study["results"], max(plan["units"])),
        _distortion(study["distortion"]),
        _settings(study["results"]),
    ]
    return [table for table in made if table.rows]


def _by_dataset(
    title: str, results: list[Record], name: Callable[[Record], str], cell: Callable[[Record], str]
) -> Table:
    datasets = [dataset for dataset in TITLES if any(each["dataset"] == dataset for each in results)]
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
    return f"{result['seconds']:,.1f}" + (
        f" ({result['slides']['seconds']:,.1f})" if result["slides"] else ""
    )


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

    glove, bert = (
        [
            each
            for each in results
            if (each["model"], each["embedding"], each["units"]) == ("esn", embedding, units)
            and each["dataset"] in GLOVE_DATASETS
        ]
        for embedding in ("glove", "bert")
    )
    compared = [*glove, *bert] if glove else []
    times = _by_dataset("GloVe against BERT: seconds", compared, name, _seconds)
    times.remarks = [TIMES_NOTE]
    return [_by_dataset("GloVe against BERT: accuracy", compared, name, _accuracy), times]


def _distortion(results: list[Record]) -> Table:
    table = Table("Distortion of cosine distances by the input weights", ["Units", "Mean squared error"])
    for each in results:
        spread = "" if each["error_sd"] is None else f" ± {each['error_sd']:.1e}"
        table.rows.append([f"{each['units']:,}", f"{each['error']:.2e}{spread}"])
        table.remarks = [
            f"Between token vectors from {TITLES[each['dataset']]}. The slides give only a plot."
        ]
    return table


def _settings(results: list[Record]) -> Table:
    def number(value: Any) -> str:
        return "" if value is None else f"{value:.3g}"

    header = ["Model", "Leak", "Radius", "Input", "Bias", "Ridge", "Validation accuracy"]
    table = Table("Settings chosen on validation data", header)
    table.rows = [
        [
            f"{TITLES[each['dataset']]}, {EMBEDDINGS[each['embedding']]}, {name_of(each)}",
            *(number(each["settings"].get(name)) for name in SETTINGS),
            f"{100 * each['validation_accuracy']:.2f}",
        ]
        for each in results
        if "validation_accuracy" in each
    ]
    return table

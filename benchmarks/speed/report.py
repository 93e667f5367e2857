"""The results as Markdown tables and a chart."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from jobs import JOBS, UNITS, Cell, Job, cells
from limits import multiplications
from timing import OURS

Results = dict[str, Any]
Rows = Iterator[list[str]]
"""A table's header, then its rows."""

SIZE = "Units × sequences × steps"
START_UP = {"help": "`echowell --help`", "compiling": "Compiling, in the first fit"}


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _measured(
    results: Results, job: str, dtype: str = "float64", topology: str = "runs", tenfold: bool = False
) -> list[tuple[Cell, Any]]:
    kind = dtype, topology, tenfold
    wanted = (cell for cell in cells(job) if (cell.dtype, cell.topology, cell.tenfold) == kind)
    return [(cell, results["cells"][cell.name]) for cell in wanted if cell.name in results["cells"]]


def _seconds(entry: dict[str, Any] | None) -> float:
    return (entry or {}).get("seconds", np.nan)


def _size(cell: Cell) -> str:
    return f"{cell.units:,} × {cell.count:,} × {cell.steps:,}"


def _ratio(ratio: float) -> str:
    return "" if np.isnan(ratio) else f"{ratio:.1f}"


def _shown(entry: dict[str, Any] | None, field: str, scale: float = 1) -> str:
    if entry is None or "note" in entry:
        return entry["note"] if entry else ""
    value = entry[field] * scale
    return "" if np.isnan(value) else f"{value:.1f}" if field == "seconds" and value < 10 else f"{value:,.0f}"


def _every_cell(results: Results) -> Iterator[tuple[Job, Cell, Any]]:
    for key, job in JOBS.items():
        for cell, entries in _measured(results, key) + _measured(results, key, tenfold=True):
            yield job, cell, entries


def _times(results: Results) -> Rows:
    names = list(results["versions"])
    yield ["Job", SIZE, *names, "Fastest peer ÷ echowell"]
    for job, cell, entries in _every_cell(results):
        shown = (_shown(entries.get(name), "seconds", 1000) for name in names)
        yield [job.title, _size(cell), *shown, _lead(entries)]


def _lead(entries: dict[str, Any]) -> str:
    peers = [entry["seconds"] for name, entry in entries.items() if name != OURS and "seconds" in entry]
    return _ratio(min(peers, default=np.nan) / _seconds(entries[OURS]))


def _leads(results: Results) -> Rows:
    yield ["Job", "Topology", *(f"{units:,} units" for units in UNITS)]
    for (key, job), topology in product(JOBS.items(), ("runs", "random")):
        if leads := {cell.units: _lead(each) for cell, each in _measured(results, key, topology=topology)}:
            yield [job.title, topology, *(leads.get(units, "") for units in UNITS)]


def _ragged(results: Results) -> Rows:
    yield [SIZE, "ReservoirPy on NumPy ÷ echowell", "echowell's float64 ÷ float32"]
    singles = {cell.units: entries[OURS] for cell, entries in _measured(results, "sequences", "float32")}
    for cell, entries in _measured(results, "sequences"):
        ours, theirs = _seconds(entries[OURS]), _seconds(entries.get("ReservoirPy"))
        narrowing = ours / _seconds(singles.get(cell.units))
        yield [_size(cell), _ratio(theirs / ours), _ratio(narrowing)]


def _memory(results: Results) -> Rows:
    names = list(results["versions"])
    yield ["Job", SIZE, *names]
    for job, cell, entries in _every_cell(results):
        if cell.units == 1000:
            yield [job.title, _size(cell), *(_shown(entries.get(name), "mebibytes") for name in names)]


def _limits(results: Results) -> Rows:
    rate = results["multiplications_per_second"]
    yield ["Job", SIZE, "Nanoseconds a unit and step", f"Share of BLAS's {2e-9 * rate:.0f} GFLOPS"]
    for job, cell, entries in _every_cell(results):
        if cell.job == "sequences" or cell.units == 1000:
            seconds = _seconds(entries[OURS])
            share = multiplications(cell) / rate / seconds
            yield [job.title, _size(cell), f"{1e9 * seconds / cell.unit_steps:.1f}", f"{share:.0%}"]


def _waits(results: Results) -> Rows:
    yield ["Wait", "Seconds"]
    for key, seconds in results.get("start-up", {}).items():
        yield [START_UP[key], f"{seconds:.2f}"]


def tables(results: Results) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in results["versions"].items())
    parts = [f"{results['machine']}. {versions}."]
    for title, section in (
        ("The fastest peer's time ÷ echowell's", _leads),
        ("Time, in milliseconds", _times),
        ("Ragged sequences", _ragged),
        ("Peak memory, in MiB", _memory),
        ("Share of the hardware", _limits),
        ("Start-up", _waits),
    ):
        header, *rows = section(results)
        if rows:
            parts += [f"### {title}", _table(header, rows)]
    return "\n\n".join(parts)


def chart(results: Results, path: Path) -> None:
    """A panel for each job, with each peer's time as a multiple of echowell's."""
    from matplotlib.figure import Figure

    peers = [name for name in results["versions"] if name != OURS]
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    figure.suptitle(f"Each peer's time as a multiple of echowell's\n{results['machine']}")
    for axes, (key, job) in zip(figure.subplots(2, 3, sharey=True).flat, JOBS.items(), strict=True):
        measured = _measured(results, key)
        places, width = np.arange(len(measured)), 0.8 / max(1, len(peers))
        for index, peer in enumerate(peers):
            ratios = np.array(
                [_seconds(entries.get(peer)) / _seconds(entries[OURS]) for _, entries in measured]
            )
            bars = axes.bar(places - 0.4 + (index + 0.5) * width, ratios - 1, width, bottom=1, label=peer)
            axes.bar_label(bars, [f"{ratio:.{int(ratio < 10)}f}" for ratio in ratios], fontsize=6.5)
        axes.set_xticks(places, [f"{cell.units:,} units" for cell, _ in measured])
        axes.set_title(job.title, fontsize=10)
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}×")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    figure.savefig(path, dpi=110)

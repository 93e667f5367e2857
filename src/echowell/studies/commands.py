"""`echowell reproduce`: the papers' experiments."""

import json
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from echowell.console import AsJson, plain, print_json, print_table
from echowell.errors import EchowellError, warn
from echowell.runtime.files import check_writable, write_atomically
from echowell.studies.text.plan import Out, Plan

COLUMNS = {
    "trials": "trials",
    "failed_trials": "failed",
    "failed_trials_argmax": "by arg-max",
    "mean_abs_train_error": "train error",
    "mean_abs_test_error": "test error",
    "max_abs_test_error": "max error",
    "log2_max_error_spread": "log2 spread",
    "mean_abs_output_weight": "weight",
    "seconds": "seconds",
}
REPORT_TRIALS = 100
LISTED_SETTINGS = "name units spectral_radius leak_rate input_scaling oscillators train_runs solver"

app = typer.Typer(no_args_is_help=True, help="Run the experiments of a paper.", rich_markup_mode=None)


@app.command()
def memory(
    context: typer.Context,
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[EXPERIMENT]...",
            help="Names such as xor-blind-1000, TASK-long-LENGTH for any length, or the groups quick (the "
            "default), report, long, peak, linear, no-bulk and size.",
        ),
    ] = None,
    trials: Annotated[int, Option(min=1, help="Trials of each experiment. The report ran 100.")] = 3,
    seed: Annotated[int, Option(min=0, help="Each trial's seed follows from this and its number.")] = 0,
    out: Out = Path("results/memory"),
    workers: Annotated[int | None, Option(min=1, help="Trials at a time. [default: all cores]")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    solver: Annotated[str | None, Option(help="pinv (the report's Eq. 3), eq4 or qr.")] = None,
    length: Annotated[int | None, Option(help="Override the length, T or T0.")] = None,
    units: Annotated[int | None, Option(help="Override the number of units.")] = None,
    spectral_radius: Annotated[float | None, Option(help="Override the spectral radius.")] = None,
    leak_rate: Annotated[float | None, Option(help="Override the leak.")] = None,
    input_scaling: Annotated[str | None, Option(help="Override the input scalings, such as 0.01,1.")] = None,
    oscillators: Annotated[int | None, Option(help="Override the number of oscillators.")] = None,
    train_runs: Annotated[int | None, Option(help="Override the number of training runs.")] = None,
    test_runs: Annotated[int | None, Option(help="Override the number of test runs.")] = None,
    figures: Annotated[bool, Option(help="Draw the figures.")] = True,
    list_only: Annotated[bool, Option("--list", help="Only list the experiments and settings.")] = False,
    as_json: AsJson = False,
) -> None:
    """Jaeger's long short-term memory benchmarks (2012), beside the report's figures."""
    from echowell.studies.memory.experiments import GROUPS, Experiment, select
    from echowell.studies.memory.trials import plot, run_experiments, summarise

    # A flag that is named after a setting overrides it.
    flags = context.params | {"input_scaling": _numbers(input_scaling)}
    changes = {each.name: flags[each.name] for each in fields(Experiment) if flags.get(each.name) is not None}
    experiments = select(names or (list(GROUPS) if list_only else ["quick"]), changes)
    if list_only:
        _print_settings(experiments, as_json)
        return

    if workers is not None and scheduler is not None:
        raise EchowellError("give --workers or --scheduler, not both: a scheduler has its own workers")
    _prepare(out)
    outcomes = run_experiments(experiments, trials, seed, out, scheduler or workers)
    summaries = list(map(summarise, experiments, outcomes))
    result = {"seed": seed, "experiments": summaries}
    write_atomically(out / "results.json", json.dumps(result, indent=2).encode())
    if figures:
        for experiment, its_trials in zip(experiments, outcomes, strict=True):
            plot(experiment, its_trials, seed, out)
    if as_json:
        print_json(result)
        return
    print_table(["experiment", *COLUMNS.values()], [row for each in summaries for row in _rows(each)])
    print("\nErrors and weights are absolute, and means unless marked max. Seconds are for one trial: ours")
    print(f"include testing; the report's are for training alone, on a 2012 laptop. Written to {out}.")


def _numbers(text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        expected = "numbers with commas between, such as 0.01,1"
        raise EchowellError(f"--input-scaling must be {expected}; got {text!r}") from None


def _rows(summary: dict[str, Any]) -> list[list[str]]:
    sources = [(summary["name"], summary)]
    if report := summary["report"]:
        sources.append(("  the report", report | {"trials": REPORT_TRIALS, "seconds": report["cpu_seconds"]}))
    return [[name, *(_cell(key, source.get(key)) for key in COLUMNS)] for name, source in sources]


def _cell(key: str, value: float | None) -> str:
    if value is None:
        return ""
    return str(value) if "trials" in key else f"{value:.1e}" if "_abs_" in key else f"{value:.1f}"


def _print_settings(experiments: list[Any], as_json: bool) -> None:
    keys = LISTED_SETTINGS.split()
    settings = [{key: getattr(experiment, key) for key in keys} for experiment in experiments]
    if as_json:
        print_json({"experiments": settings})
    else:
        header = [key.replace("_", " ") for key in keys]
        print_table(header, [list(map(plain, each.values())) for each in settings])


@app.command()
@wraps(Plan, assigned=(), updated=())  # Typer takes the flags from the fields of `Plan`.
def text(**flags: Any) -> None:
    """Cabessa's text classification study (2021), beside the slides' figures."""
    from echowell.studies.text import report, runner

    plan = Plan(**flags)
    if plan.glove is None and {"glove", "embeddings"} & {*plan.part_names}:
        warn("GloVe is left out: give its vectors with --glove FILE")
    _prepare(plan.out)
    study = runner.run(plan)
    if not (tables := report.tables(plan, study)):
        raise EchowellError(f"{plan.out} holds no result for these options: run it without --recorded")
    write_atomically(plan.out / "results.json", json.dumps(study, indent=2).encode())
    write_atomically(plan.out / "tables.md", "\n".join(table.markdown() for table in tables).encode())
    if plan.figures:
        report.save_figures(plan, study)
    if plan.as_json:
        print_json(study)
        return
    for table in tables:
        print(table.title, end="\n\n")
        print_table(table.header, table.rows)
        print(*table.notes, "", sep="\n")
    print(f"Written to {plan.out}.")


def _prepare(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    check_writable(out / "results.json")

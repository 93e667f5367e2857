"""`echowell reproduce memory`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from echowell.console import AsJson, plain, print_json, print_table
from echowell.errors import EchowellError
from echowell.runtime import progress
from echowell.studies.folder import Out, prepare

COLUMNS = {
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


def memory(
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
    workers: Annotated[
        int | None, Option(min=1, help="Trials at a time. [default: one for each core]")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers.")
    ] = None,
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
    list_only: Annotated[
        bool, Option("--list", help="List the experiments and their settings, and stop.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Jaeger's long short-term memory benchmarks (2012), beside the report's figures."""
    from echowell.runtime.files import write_atomically
    from echowell.studies.memory import catalogue, runner
    from echowell.studies.memory.figures import save_figures
    from echowell.studies.memory.summary import summarise

    changes = {
        "solver": solver,
        "length": length,
        "units": units,
        "spectral_radius": spectral_radius,
        "leak_rate": leak_rate,
        "input_scaling": _numbers(input_scaling),
        "oscillators": oscillators,
        "train_runs": train_runs,
        "test_runs": test_runs,
    }
    names = names or (list(catalogue.GROUPS) if list_only else ["quick"])
    experiments = catalogue.select(
        names, {name: value for name, value in changes.items() if value is not None}
    )
    if list_only:
        _print_settings(experiments, as_json)
        return

    if workers is not None and scheduler is not None:
        raise EchowellError("give --workers or --scheduler, not both: a scheduler has its own workers")
    prepare(out)
    outcomes = list(
        zip(
            experiments,
            runner.run_experiments(experiments, trials, seed, out, workers, scheduler),
            strict=True,
        )
    )
    summaries = [summarise(*outcome) for outcome in outcomes]
    result = {"seed": seed, "experiments": summaries}
    write_atomically(out / "results.json", json.dumps(result, indent=2).encode())
    if figures:
        with progress.stage("Drawing figures", len(outcomes)) as advance:
            for experiment, its_trials in outcomes:
                save_figures(experiment, its_trials, seed, out)
                advance(1)
    if as_json:
        print_json(result)
        return
    print_table(
        ["experiment", "trials", *COLUMNS.values()], [row for each in summaries for row in _rows(each)]
    )
    print("\nErrors and weights are absolute, and means unless marked max. Seconds are for one trial: ours")
    print(f"include testing; the report's are for training alone, on a 2012 laptop. Written to {out}.")


def _numbers(text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise EchowellError(
            f"--input-scaling must be numbers with commas between, such as 0.01,1; got {text!r}"
        ) from None


def _rows(summary: dict[str, Any]) -> list[list[str]]:
    sources = [(summary["name"], summary)]
    if report := summary["report"]:
        sources.append(("  the report", report | {"trials": REPORT_TRIALS, "seconds": report["cpu_seconds"]}))
    return [
        [name, *(_cell(key, source.get(key)) for key in ("trials", *COLUMNS))] for name, source in sources
    ]


def _cell(key: str, value: float | None) -> str:
    if value is None:
        return ""
    return str(value) if "trials" in key else f"{value:.1e}" if "_abs_" in key else f"{value:.1f}"


def _print_settings(experiments: list[Any], as_json: bool) -> None:
    keys = (
        "name",
        "units",
        "spectral_radius",
        "leak_rate",
        "input_scaling",
        "oscillators",
        "train_runs",
        "solver",
    )
    settings = [{key: getattr(experiment, key) for key in keys} for experiment in experiments]
    if as_json:
        print_json({"experiments": settings})
    else:
        print_table(
            [key.replace("_", " ") for key in keys], [list(map(plain, each.values())) for each in settings]
        )

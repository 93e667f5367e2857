"""`echowell reproduce`: the papers' experiments."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from echowell.console import AsJson, plain, print_json, print_table
from echowell.errors import EchowellError, warn
from echowell.runtime import progress
from echowell.runtime.files import check_writable, write_atomically
from echowell.studies.text import slides
from echowell.studies.text.plan import PARTS, Plan

Out = Annotated[Path, Option(help="The folder for results and figures. A run resumes from it.")]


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
LIMIT = "N, or DATASET=N with commas between."

app = typer.Typer(no_args_is_help=True, help="Run the experiments of a paper.", rich_markup_mode=None)


@app.command()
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
    from echowell.studies.memory.experiments import GROUPS, select
    from echowell.studies.memory.figures import save_figures
    from echowell.studies.memory.trials import run_experiments, summarise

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
    names = names or (list(GROUPS) if list_only else ["quick"])
    experiments = select(names, {name: value for name, value in changes.items() if value is not None})
    if list_only:
        _print_settings(experiments, as_json)
        return

    if workers is not None and scheduler is not None:
        raise EchowellError("give --workers or --scheduler, not both: a scheduler has its own workers")
    _prepare(out)
    outcomes = run_experiments(experiments, trials, seed, out, workers, scheduler)
    summaries = list(map(summarise, experiments, outcomes))
    result = {"seed": seed, "experiments": summaries}
    write_atomically(out / "results.json", json.dumps(result, indent=2).encode())
    if figures:
        with progress.stage("Drawing figures", len(outcomes)) as advance:
            for experiment, its_trials in zip(experiments, outcomes, strict=True):
                save_figures(experiment, its_trials, seed, out)
                advance(1)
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
def text(
    datasets: Annotated[
        list[str] | None,
        Argument(metavar="[DATASET]...", help=f"{', '.join(slides.TITLES)}. [default: all]"),
    ] = None,
    data_dir: Annotated[
        Path | None, Option(help="A folder with trec, sst2, imdb and ag_news in it. [default: download]")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="Reservoirs to average over.")] = slides.SEEDS,
    out: Out = Path("results/text"),
    parts: Annotated[
        str | None, Option(help=f"What to run, with commas between: {', '.join(PARTS)}. [default: all]")
    ] = None,
    units: Annotated[str, Option(help="The sizes, with commas between.")] = ",".join(map(str, slides.UNITS)),
    small_units: Annotated[
        int, Option(min=1, help="The size for the search, and for embeddings, bidirectional and last.")
    ] = slides.SMALL_UNITS,
    trials: Annotated[
        int, Option(min=0, help="Trials of each search. With 0, the authors' settings are used.")
    ] = Plan.trials,
    train_rows: Annotated[str | None, Option(help=f"Train on a sample: {LIMIT}")] = None,
    test_rows: Annotated[str | None, Option(help=f"Test on a sample: {LIMIT}")] = None,
    max_tokens: Annotated[
        str | None, Option(help=f"Cut each text: {LIMIT} [default: 510 for encoders]")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="Override both baselines' epochs.")] = None,
    encoder: Annotated[str, Option(help="A Hugging Face id or folder to use as BERT.")] = slides.ENCODER,
    small_encoder: Annotated[str, Option(help="Likewise for MiniLM.")] = Plan.small_encoder,
    glove: Annotated[
        Path | None, Option(metavar="FILE", help="Word vectors. [default: DATA_DIR/../vectors/glove*]")
    ] = None,
    precision: Annotated[str, Option(help="BERT's: float32 or bfloat16.")] = Plan.precision,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = Plan.device,
    keep: Annotated[
        str, Option(help="What to resume from: every token's vectors, or only each text's features.")
    ] = Plan.keep,
    recorded: Annotated[
        bool, Option("--recorded", help="Run nothing: report what --out already holds for these options.")
    ] = False,
    figures: Annotated[bool, Option(help="Draw the figures.")] = True,
    as_json: AsJson = False,
) -> None:
    """Cabessa's text classification study (2021), beside the slides' figures."""
    from echowell.studies.text import runner
    from echowell.studies.text.bench import Records
    from echowell.studies.text.report import save_figures, tables

    if glove is None and data_dir is not None:
        glove = min(data_dir.resolve().parent.glob("vectors/glove*"), default=None)
    plan = Plan(
        datasets=_names("data set", datasets or slides.TITLES, slides.TITLES),
        parts=_names("part", PARTS if parts is None else parts.split(","), PARTS),
        units=tuple(dict.fromkeys(_count("--units", each) for each in units.split(","))),
        small_units=small_units,
        seeds=seeds,
        trials=trials,
        train_rows=_limits("--train-rows", train_rows),
        test_rows=_limits("--test-rows", test_rows),
        max_tokens=_limits("--max-tokens", max_tokens),
        epochs=epochs,
        data_dir=data_dir,
        encoder=encoder,
        small_encoder=small_encoder,
        glove=glove,
        precision=precision,
        device=device,
        keep=keep,
    )
    if glove is None and {"glove", "embeddings"} & {*plan.parts}:
        warn("GloVe is left out: give its vectors with --glove FILE")
    _prepare(out)

    study = runner.run(plan, Records(out, read_only=recorded))
    if not (made := tables(study)):
        raise EchowellError(f"{out} holds no result for these options: run it without --recorded")
    write_atomically(out / "results.json", json.dumps(study, indent=2).encode())
    write_atomically(out / "tables.md", "\n".join(table.markdown() for table in made).encode())
    if figures:
        save_figures(study, out)
    if as_json:
        print_json(study)
        return
    for table in made:
        print(table.title, end="\n\n")
        print_table(table.header, table.rows)
        print(*table.notes, "", sep="\n")
    print(f"Written to {out}.")


def _names(kind: str, given: Collection[str], known: Collection[str]) -> tuple[str, ...]:
    for name in given:
        if name.strip() not in known:
            raise EchowellError(f"there is no {kind} {name!r}: choose from {', '.join(known)}")
    return tuple(dict.fromkeys(name.strip() for name in given))


def _count(flag: str, text: str) -> int:
    if not (text.strip().isdecimal() and int(text) > 0):
        raise EchowellError(f"{flag} takes whole numbers above 0; got {text!r}")
    return int(text)


def _limits(flag: str, text: str | None) -> dict[str, int]:
    general, named = {}, {}
    for item in text.split(",") if text is not None else ():
        dataset, is_named, count = item.rpartition("=")
        if is_named:
            named[_names("data set", [dataset], slides.TITLES)[0]] = _count(flag, count)
        else:
            general = dict.fromkeys(slides.TITLES, _count(flag, count))
    return general | named


def _prepare(out: Path) -> None:
    if out.is_file():
        raise EchowellError(f"cannot write results to {out}: it is a file; give --out a folder")
    out.mkdir(parents=True, exist_ok=True)
    check_writable(out / "results.json")

"""`echowell tune`."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import echowell
from echowell.cli import options
from echowell.cli.options import Reader, Seed, Units, reads
from echowell.console import AsJson, plain, print_facts, print_json, print_table

TRIALS, SHOWN_TRIALS = 40, 5


@reads(f"{options.LABELLED} feature_column absent repeats")
def tune(
    read: Reader,
    data: Annotated[
        str, Argument(metavar="DATA", help="Labelled texts or cases; with --horizon, a table to forecast.")
    ],
    output: Annotated[Path | None, options.MODEL_OUTPUT] = None,
    trials: Annotated[
        int | None, Option(min=1, help="Trials in all. [default: 40, or no limit with --seconds]")
    ] = None,
    seconds: Annotated[float | None, Option(help="Start no trial after this much searching.")] = None,
    validation: Annotated[
        str | None, Option(metavar="DATA", help="A file to score trials on. [default: a fifth of DATA]")
    ] = None,
    checkpoint: options.Checkpoint = None,
    scheduler: options.Scheduler = None,
    embedding: Annotated[str | None, Option(help="For texts, as in `echowell train`.")] = None,
    preset: Annotated[str | None, Option(help="For texts: fast, default or accurate.")] = None,
    device: Annotated[str | None, Option(help="cpu, cuda or cuda:N. [default: cpu]")] = None,
    units: Units = None,
    seed: Seed = 0,
    horizon: Annotated[
        int | None, Option(min=1, max=10**6, help="Tune a forecaster of this many steps.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Search for the best settings on validation data, and train a model with them."""
    started = time.perf_counter()
    options.check_files([output, checkpoint], data, validation)
    table = read(data)
    training = table.read("Forecaster" if horizon else table.suits())
    model = echowell.Forecaster(horizon) if horizon else getattr(echowell, training.schema.kind)()
    options.apply_settings(model, units=units, embedding=embedding, preset=preset, device=device, seed=seed)

    model = echowell.tune(
        model,
        training,
        trials=trials or (TRIALS if seconds is None else None),
        seconds=seconds,
        validation_data=read(validation) if validation else None,
        checkpoint=checkpoint,
        scheduler=scheduler,
    )
    if output is not None:
        model.save(output)
    facts = {"model": output and str(output), "seconds": time.perf_counter() - started}
    if as_json:
        print_json(asdict(model.tuning_) | facts | ({"data": training.summary} if horizon else {}))
    else:
        _print(model.tuning_, facts)


def _print(tuning: Any, summary: dict[str, Any]) -> None:
    defaults, sign = tuning.trials[0], 1 if tuning.metric == "nrmse" else -1
    scored = [trial for trial in tuning.trials if trial.error is None]
    shown = sorted(scored, key=lambda trial: (trial is not tuning.best, sign * trial.score))[:SHOWN_TRIALS]
    names = list(tuning.trials[-1].settings)
    print_table(
        ["trial", tuning.metric, *(name.removeprefix("reservoir__").replace("_", " ") for name in names)],
        (
            [trial.number, f"{trial.score:.4f}", *(plain(trial.settings.get(name, "auto")) for name in names)]
            for trial in (shown if defaults in shown else [*shown, defaults])
        ),
    )
    print("\nThe best trial is first, and trial 0 is untuned. The scores are on the validation data.\n")
    counts = {"trials": len(tuning.trials), "failed_trials": len(tuning.trials) - len(scored)}
    print_facts(counts | summary | {"model": summary["model"] or "not saved: give -o MODEL"})

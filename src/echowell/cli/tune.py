"""`echowell tune`."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from echowell.cli import measurements as table
from echowell.cli.data import joined, stream_examples
from echowell.cli.examples import Reading
from echowell.cli.forecast import read_history
from echowell.cli.options import (
    FeatureColumns,
    LabelColumn,
    LabelSeparator,
    Seed,
    TextColumns,
    Units,
    apply_settings,
)
from echowell.cli.output import AsJson, check_training_files, plain, print_facts, print_json, print_table
from echowell.data.source import ReadOptions
from echowell.errors import EchowellError

TRIALS, SHOWN_TRIALS = 40, 5


def tune(
    data: Annotated[
        str, Argument(metavar="DATA", help="Labelled texts or cases; with --horizon, a table to forecast.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Where to save the tuned model.")
    ] = None,
    trials: Annotated[
        int | None, Option(min=1, help="Trials in all. [default: 40, or no limit with --seconds]")
    ] = None,
    seconds: Annotated[float | None, Option(help="Start no trial after this much searching.")] = None,
    validation: Annotated[
        str | None, Option(metavar="DATA", help="A file to score trials on. [default: a fifth of DATA]")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Keep each trial in this file, and resume from it.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers.")
    ] = None,
    embedding: Annotated[str | None, Option(help="For texts, as in `echowell train`.")] = None,
    preset: Annotated[str | None, Option(help="For texts: fast, default or accurate.")] = None,
    device: Annotated[str | None, Option(help="cpu, cuda or cuda:N. [default: cpu]")] = None,
    units: Units = None,
    seed: Seed = 0,
    text_column: TextColumns = None,
    feature_column: FeatureColumns = None,
    label_column: LabelColumn = None,
    label_separator: LabelSeparator = None,
    horizon: Annotated[
        int | None, Option(min=1, max=10**6, help="Tune a forecaster of this many steps.")
    ] = None,
    column: table.Columns = None,
    id_column: Annotated[
        str | None, Option(help="In a long table, the column that names each row's recording or series.")
    ] = None,
    date_column: table.DateColumns = None,
    date_order: table.DateOrder = None,
    ignore_dates: table.IgnoreDates = False,
    decimal: table.Decimal = None,
    missing: table.Missing = None,
    encoding: table.Encoding = None,
    sheet: table.Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Search for the best settings on validation data, and train a model with them."""
    flags = dict(locals())
    import echowell

    started = time.perf_counter()
    check_training_files(output, checkpoint, data, validation)

    summary: dict[str, Any] = {}
    notes: dict[str, Any]
    training: tuple[Any, Any]
    validation_data: tuple[Any, Any] | None
    if horizon is None:
        if date_order or ignore_dates or (column and not id_column):
            raise EchowellError("--column is for forecasts, as are the flags for dates: add --horizon")
        options, series = ReadOptions(encoding, sheet), table.recording_flags(flags)
        reading = Reading(None, label_column, label_separator, options=options, series=series)
        reading = reading.with_columns(text_column, feature_column)
        examples = joined(stream_examples(data, reading, None))
        model, training = getattr(echowell, examples.needs.kind)(), (examples.inputs, examples.answers)
        held = validation and joined(stream_examples(validation, reading.settled(), examples.needs))
        validation_data = (held.inputs, held.answers) if held else None
        notes = {"columns": examples.needs.columns, "label_separator": label_separator}
        notes["recordings"] = examples.needs.recordings
    else:
        if text_column or feature_column or label_column or label_separator:
            raise EchowellError("--text-column and --label-column are for texts: use --column with --horizon")
        history, summary["data"] = _history(data, flags)
        model, training, notes = echowell.Forecaster(horizon), (history, None), {}
        validation_data = (_history(validation, flags)[0], None) if validation else None
    apply_settings(model, units=units, embedding=embedding, preset=preset, device=device, seed=seed)

    model = echowell.tune(
        model,
        *training,
        trials=trials or (TRIALS if seconds is None else None),
        seconds=seconds,
        validation_data=validation_data,
        checkpoint=checkpoint,
        scheduler=scheduler,
    )
    if output is not None:
        model.save(output, notes=notes)
    facts = {"model": output and str(output), "seconds": time.perf_counter() - started}
    if as_json:
        print_json(asdict(model.tuning_) | facts | summary)
    else:
        _print(model.tuning_, facts)


def _history(path: str, flags: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A panel as a frame, or one series as an array, by which earlier journals know it; and the account."""
    history, _, understood = read_history(path, table.series_options(flags), flags["horizon"])
    return history if history.index.nlevels > 1 else history.to_numpy(), understood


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

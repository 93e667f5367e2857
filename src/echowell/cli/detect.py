"""`echowell detect`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from echowell.cli import measurements as tables
from echowell.cli.examples import DETECTOR, Needs, Reading
from echowell.cli.loading import sensor_needs
from echowell.cli.options import Encoding, Seed, Sheet, Units, apply_settings
from echowell.cli.output import AsJson, check_output, check_picture, print_message
from echowell.data.opening import STANDARD_INPUT
from echowell.data.source import ReadOptions
from echowell.errors import EchowellError
from echowell.runtime.progress import stage

NORMAL_SHARE = 1 / 3


def detect(
    data: Annotated[
        list[str] | None,
        Argument(metavar="DATA...", help="Recordings to check; - to follow standard input line by line."),
    ] = None,
    normal: Annotated[
        list[str] | None, Option(metavar="DATA", help="Recordings of normal running; repeat for more.")
    ] = None,
    normal_steps: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Learn from the first N steps of DATA. [default: a third]"),
    ] = None,
    model_path: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Use a saved detector, and learn nothing.")
    ] = None,
    save: Annotated[Path | None, Option(metavar="MODEL", help="Where to save the detector.")] = None,
    false_alarm_rate: Annotated[
        float | None, Option(min=0, max=0.5, help="The share of normal steps with an alarm. [default: 0.01]")
    ] = None,
    per_step: Annotated[
        bool, Option("--per-step", help="Print every step's score and alarm, instead of the episodes.")
    ] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the episodes, as .png, .svg or .pdf.")
    ] = None,
    id_column: tables.RecordingId = None,
    column: tables.Channels = None,
    date_column: tables.TimeColumns = None,
    decimal: tables.Decimal = None,
    missing: tables.Missing = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    units: Units = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Learn how sensors behave in normal running, and print the episodes in which they do not, as CSV."""
    reading = Reading(options=ReadOptions(encoding, sheet), series=tables.recording_flags(locals()))
    from echowell.cli import alarms
    from echowell.cli.following import follow
    from echowell.cli.recordings import read_recordings

    data, normal = data or [], normal or []
    _check(data, normal, normal_steps, model_path, save, plot)
    recordings = None
    if model_path:
        if false_alarm_rate is not None or units or seed:
            raise EchowellError(
                f"--false-alarm-rate, --units and --seed are settled by {model_path}: drop them"
            )
        model, needs = _load(model_path)
    else:
        examples, roles = read_recordings(normal or data, reading, None, labelled=False)
        series = [each.values for each in examples]
        if not normal:
            recordings = examples
            series = [each[: normal_steps or round(NORMAL_SHARE * len(each))] for each in series]
        print_message(
            f"Learning from {sum(map(len, series)):,} steps"
            + ("" if normal else " at the start, taken to be normal: --normal or --normal-steps gives others")
        )
        model = _fit(series, roles.channels, false_alarm_rate=false_alarm_rate, units=units, seed=seed)
        needs = Needs(DETECTOR, channels=len(roles.channels), recordings=asdict(roles))
    if save:
        model.save(save, notes={"recordings": needs.recordings})
    if not data:
        return
    if recordings is None and data == [STANDARD_INPUT] and not (plot or as_json):
        known = needs.recordings or {"channels": [str(at + 1) for at in range(model.n_features_in_)]}
        alarms.print_steps(
            model, follow(reading, needs), known["channels"], bool(id_column or known.get("id"))
        )
        return
    if recordings is None:
        recordings, roles = read_recordings(data, reading, needs, labelled=False)
    if plot and len(recordings) > 1:
        raise EchowellError(f"--plot draws one recording, and there are {len(recordings):,}: give one")
    if per_step and not as_json:
        alarms.print_steps(model, recordings, roles.channels, is_named=len(recordings) > 1)
    else:
        alarms.print_episodes(model, recordings, roles, as_json, scores=per_step)
    if plot:
        alarms.draw(model, recordings[0], roles.channels, plot)


def _check(
    data: list[str],
    normal: list[str],
    steps: int | None,
    model: Path | None,
    save: Path | None,
    plot: Path | None,
) -> None:
    if sum(map(bool, (normal, steps, model))) > 1:
        raise EchowellError("--normal, --normal-steps and --model each say what is normal: give one of them")
    if not data and (plot or not (normal and save)):
        raise EchowellError("give the DATA to check, or --normal and --save to learn a detector for later")
    if [*data, *normal].count(STANDARD_INPUT) > 1:
        raise EchowellError("standard input can be read only once: give the other data as files")
    if save:
        check_output(save, *data, *normal)
    if plot:
        check_picture("--plot", plot, *data, *normal, *map(str, filter(None, [save, model])))


def _load(path: Path) -> tuple[Any, Needs]:
    from echowell import load

    model = load(path)
    if (kind := type(model).__name__) != DETECTOR:
        raise EchowellError(f"{path} holds a {kind}: --model takes a detector, as --save writes it")
    return model, sensor_needs(DETECTOR, model._fitted, model.notes_)


def _fit(series: list[Any], channels: list[str], **settings: Any) -> Any:
    import pandas as pd

    from echowell import AnomalyDetector

    apply_settings(model := AnomalyDetector(), **settings)
    with stage("Learning"):
        return model.fit([pd.DataFrame(each, columns=channels) for each in series])

"""`echowell train`."""

import time
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from echowell.cli import measurements as tables
from echowell.cli.account import Account
from echowell.cli.data import joined, stream_examples
from echowell.cli.evaluate import print_score, score, unseen
from echowell.cli.examples import TEXTS, Examples, Needs, Reading
from echowell.cli.info import estimates
from echowell.cli.loading import load_model
from echowell.cli.options import (
    DATA,
    Embedding,
    Encoding,
    FeatureColumns,
    HeaderRows,
    LabelColumn,
    LabelSeparator,
    Preset,
    Sheet,
    SkipUnlabelled,
    TextColumns,
    Units,
    apply_settings,
)
from echowell.cli.output import AsJson, check_training_files, print_facts, print_json
from echowell.cli.report import held_out_report, print_held_out
from echowell.data.source import ReadOptions
from echowell.data.texts import LabelledTexts
from echowell.data.texts.descriptions import read_descriptions
from echowell.errors import EchowellError

LABELS_SHOWN = 20


def train(
    data: Annotated[list[str] | None, DATA] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ] = None,
    test: Annotated[
        list[str] | None, Option(metavar="DATA", help="A file to evaluate on; repeat for more.")
    ] = None,
    validation: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="Texts to choose and calibrate on, instead of left-out rows."),
    ] = None,
    preset: Preset = None,
    embedding: Embedding = None,
    layer: Annotated[int | None, Option(help="The encoder's layer to read, from 1.")] = None,
    precision: Annotated[str | None, Option(help="The encoder's: float32, int8 or bfloat16.")] = None,
    max_tokens: Annotated[int | None, Option(help="Cut each text here. [default: read in full]")] = None,
    ngrams: Annotated[bool | None, Option(help="Add a readout of n-grams. [default: yes]")] = None,
    units: Units = None,
    input_scaling: Annotated[float | None, Option(help="Of the reservoir. [default: automatic]")] = None,
    ridge: Annotated[float | None, Option(help="The readout's penalty. [default: automatic]")] = None,
    balanced: Annotated[bool, Option("--balanced", help="Weigh every class alike.")] = False,
    seed: Annotated[int | None, Option(min=0, help="The seed of the reservoir. [default: 0]")] = None,
    text_column: TextColumns = None,
    feature_column: FeatureColumns = None,
    label_column: LabelColumn = None,
    regression: Annotated[
        bool, Option("--regression", help="Learn a text's label as a number, and not as a class.")
    ] = False,
    labels: Annotated[
        str | None,
        Option(metavar="FILE", help="A table of labels and their descriptions. With it, DATA is optional."),
    ] = None,
    label_separator: LabelSeparator = None,
    weight_column: Annotated[str | None, Option(help="A column with each text's weight.")] = None,
    group_column: Annotated[
        str | None, Option(help="A column whose like values mark texts to hold out together.")
    ] = None,
    per_step: Annotated[
        bool, Option("--per-step", help="Learn a label for each row of a recording, and not one for all.")
    ] = False,
    id_column: tables.RecordingId = None,
    column: tables.Channels = None,
    decimal: tables.Decimal = None,
    missing: tables.Missing = None,
    date_column: tables.TimeColumns = None,
    skip_unlabelled: SkipUnlabelled = False,
    header_rows: HeaderRows = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    bundle: Annotated[
        bool,
        Option("--bundle", help="Put the encoder or the vectors inside the model."),
    ] = False,
    updatable: Annotated[
        bool, Option("--updatable", help="Keep the statistics that --update and `merge` need.")
    ] = False,
    update: Annotated[
        Path | None, Option(metavar="MODEL", help="Add DATA to this model, in place unless -o is given.")
    ] = None,
    forget: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="With --update: take these rows out of the model, before adding any."),
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="MODEL", help="Use this model's settings and weights, to merge with it.")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the work so far in this file, and resume from it.")
    ] = None,
    cache: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep up to 20 GB of the encoder's outputs for later runs."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read the texts on this Dask scheduler's workers.")
    ] = None,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
    as_json: AsJson = False,
) -> None:
    """Train a model on labelled texts or time series. Texts need not fit in memory."""
    series = tables.recording_flags(locals())
    import echowell
    from echowell.runtime.shards import OnDisk

    started = time.perf_counter()
    if forget and not update:
        raise EchowellError("--forget takes rows out of a model: name that model with --update")
    if not (data := data or []) and not forget and not labels:
        raise BadParameter("give the files to learn from", param_hint="DATA...")
    if (output := output or update) is None:
        raise BadParameter("give the file to save the model in", param_hint="--output")
    check_training_files(
        output, checkpoint, *data, *test or (), *validation or (), *forget or (), *filter(None, [labels])
    )
    if like is not None and like.resolve() == output.resolve():
        raise EchowellError(
            f"--like would replace {like} and lose its rows: give another -o, or use --update"
        )
    settings = {
        "preset": preset,
        "embedding": embedding,
        "layer": layer,
        "precision": precision,
        "max_tokens": max_tokens,
        "ngrams": ngrams,
        "units": units,
        "input_scaling": input_scaling,
        "balanced": balanced or None,
        "seed": seed,
    }
    if regression:
        for_classes = {"labels": labels, "balanced": balanced or None, "updatable": updatable or None}
        _refuse(for_classes | {"update": update, "like": like}, "does not go with --regression")
    if scheduler:
        _refuse({"cache": cache}, "is on this machine, and does not go with --scheduler")
    if update:
        _refuse(
            {"like": like, "validation": validation, "group_column": group_column},
            "does not go with --update",
        )
    model, needs = load_model(earlier, None) if (earlier := update or like) else (None, None)
    if earlier:
        _refuse(settings, f"is settled by {earlier}")
        if needs and needs.kind != TEXTS:
            raise EchowellError(
                f"--update and --like are for texts with labels, and {earlier} reads time series or scores"
            )

    options = ReadOptions(encoding, sheet, tuple(header_rows or ()), skip_unlabelled)
    reading = Reading(None, label_column, label_separator, weight_column, group_column, options, series)
    reading = replace(reading, regression=regression).with_columns(text_column, feature_column)
    account = Account(data)
    pieces = stream_examples(data, reading, needs, notes=account.notes) if data else iter(())
    first = list(islice(pieces, 1))
    needs = first[0].needs if first else needs or Needs(TEXTS)
    reading = reading.settled()
    forgotten = OnDisk(stream_examples(forget, reading, needs) if forget else ())
    # Read now, so that a fault in them does not come to light only after the training.
    unweighted = replace(reading, weight_column=None, group_column=None)
    testing, validating = (
        OnDisk(stream_examples(paths, unweighted, needs)) if paths else None for paths in (test, validation)
    )
    is_text = needs.reads_texts
    if not is_text:
        for_texts = {
            "validation": validation,
            "labels": labels,
            "checkpoint": checkpoint,
            "cache": cache,
            "scheduler": scheduler,
        }
        _refuse(for_texts | {"weight_column": weight_column, "group_column": group_column}, "is for texts")
    model = model or getattr(echowell, needs.kind)(random_state=0)
    apply_settings(
        model, **settings, ridge=ridge, device=device, updatable=updatable or bool(earlier) or None
    )

    if labels:
        model.set_params(label_descriptions=read_descriptions(labels, ReadOptions(encoding)))

    counted = account.follow(chain(first, pieces)) if data else iter(())
    # Which pieces held a forgotten row is not known, so none of their checksums may stay.
    learnt = model.notes_.get("fingerprints", []) if update and not forget else []
    with ExitStack() as stack:
        if cache is not None:
            stack.enter_context(echowell.embedding_cache(cache))
        if scheduler is not None:
            stack.enter_context(echowell.distributed.connect(scheduler))
        resuming = {"checkpoint": checkpoint, "keep_checkpoint": True}  # Until the model is saved.
        if update:
            if forget:
                model.forget(_texts(forgotten))
            if data:
                model.partial_fit(_texts(counted), **resuming)
        elif is_text:
            validation_data, same = validating and _texts(validating), {"like": model} if like else {}
            model.fit(_texts(counted), validation_data=validation_data, **same, **resuming)
        elif per_step:
            recordings = list(counted)
            model.fit(
                _named(needs, [each.inputs for each in recordings]),
                [each.answers for each in recordings],
            )
        else:
            every = joined(counted)
            model.fit(_named(needs, every.inputs), every.answers)
        learnt = [*learnt, *account.fingerprints]
        notes = {"columns": needs.columns, "label_separator": needs.label_separator}
        _save(model, output, notes | {"fingerprints": learnt, "recordings": needs.recordings}, bundle)
        if checkpoint is not None:
            checkpoint.unlink(missing_ok=True)
        summary: dict[str, Any] = {"model": str(output), "train_rows": account.rows, **estimates(model)}
        if forget:
            summary["forgotten_rows"] = sum(len(piece.inputs) for piece in forgotten)
        summary["seconds"] = time.perf_counter() - started
        if validating:
            deque(unseen(validating, learnt), 0)
        elif not update:  # Otherwise the accuracy is that of other rows than those counted.
            account.warn_if_unlearnt(summary.get("held_out_accuracy", summary.get("leave_one_out_accuracy")))
        result = score(model, unseen(testing, learnt)) if testing else {}
    if as_json:
        print_json(summary | {"understood": account.facts()} | held_out_report(model) | result)
        return
    print_facts(summary)
    if result:
        print()
        print_score(result)
    else:
        print_held_out(held_out_report(model), LABELS_SHOWN)


def _save(model: Any, output: Path, notes: dict[str, Any], bundle: bool) -> None:
    try:
        model.save(output, notes=notes, bundle=bundle or None)
    except EchowellError as error:
        if not bundle:
            raise
        model.save(output, notes=notes)
        raise EchowellError(f"{error}. {output} was saved without its embedding") from error


def _texts(pieces: Iterable[Examples]) -> Any:
    from echowell.text.inputs import Pieces

    return Pieces(
        LabelledTexts(each.inputs, each.answers, "", "", each.weights, each.groups) for each in pieces
    )


def _named(needs: Needs, series: list[Any]) -> list[Any]:
    """Recordings as frames, so that the model knows its channels' names in Python too."""
    import pandas as pd

    roles = needs.recordings
    return [pd.DataFrame(each, columns=roles["channels"]) if roles else each for each in series]


def _refuse(flags: dict[str, Any], reason: str) -> None:
    for name, value in flags.items():
        if value is not None:
            raise EchowellError(f"--{name.replace('_', '-')} {reason}: leave it out")

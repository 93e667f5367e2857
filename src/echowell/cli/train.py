"""`echowell train`."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from echowell.cli.data import (
    Examples,
    Files,
    LabelColumn,
    LabelSeparator,
    TextColumn,
    load_model,
    stream_examples,
)
from echowell.cli.evaluate import print_score, score
from echowell.cli.info import estimates
from echowell.cli.options import Units, apply_settings
from echowell.cli.output import AsJson, check_training_files, print_facts, print_json
from echowell.errors import EchowellError

EMBEDDINGS = (
    "An encoder's Hugging Face id or folder, static:ID for its table of tokens, a file of word vectors, "
    "or hash (no download). [default: the preset's]"
)


def train(
    data: Files,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ] = None,
    test: Annotated[str | None, Option(metavar="DATA", help="A file to evaluate the model on.")] = None,
    validation: Annotated[
        str | None, Option(metavar="DATA", help="Texts to choose and calibrate on, instead of left-out rows.")
    ] = None,
    preset: Annotated[str | None, Option(help="For texts: fast, default or accurate.")] = None,
    embedding: Annotated[str | None, Option(help=EMBEDDINGS)] = None,
    layer: Annotated[int | None, Option(help="The encoder's layer to read, from 1.")] = None,
    precision: Annotated[str | None, Option(help="The encoder's: float32 or bfloat16.")] = None,
    max_tokens: Annotated[int | None, Option(help="Cut each text here. [default: read in full]")] = None,
    ngrams: Annotated[bool | None, Option(help="Add a readout of n-grams. [default: yes]")] = None,
    units: Units = None,
    input_scaling: Annotated[float | None, Option(help="Of the reservoir. [default: automatic]")] = None,
    ridge: Annotated[float | None, Option(help="The readout's penalty. [default: automatic]")] = None,
    balanced: Annotated[bool, Option("--balanced", help="Weigh every class of texts alike.")] = False,
    seed: Annotated[int | None, Option(min=0, help="The seed of the reservoir. [default: 0]")] = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    label_separator: LabelSeparator = None,
    weight_column: Annotated[str | None, Option(help="A column with each text's weight.")] = None,
    group_column: Annotated[
        str | None, Option(help="A column whose like values mark texts to hold out together.")
    ] = None,
    updatable: Annotated[
        bool, Option("--updatable", help="Keep the statistics that --update and `merge` need.")
    ] = False,
    update: Annotated[
        Path | None, Option(metavar="MODEL", help="Add DATA to this model, in place unless -o is given.")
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
    import echowell
    from echowell.runtime.shards import OnDisk

    started = time.perf_counter()
    if (output := output or update) is None:
        raise BadParameter("give the file to save the model in", param_hint="--output")
    check_training_files(output, checkpoint, *data, test, validation)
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
        if needs and needs.kind != "TextClassifier":
            raise EchowellError(f"--update and --like are for texts, and {earlier} reads time series")

    columns = text_column, label_column
    pieces = stream_examples(data, *columns, needs, label_separator, weight_column, group_column)
    first = next(pieces)
    # Read now, so that a fault in them does not come to light only after the training.
    testing, validating = (
        None if path is None else OnDisk(stream_examples(path, *columns, first.needs))
        for path in (test, validation)
    )
    is_text = first.needs.kind == "TextClassifier"
    if not is_text:
        for_texts = {
            "validation": validation,
            "checkpoint": checkpoint,
            "cache": cache,
            "scheduler": scheduler,
        }
        _refuse(for_texts | {"weight_column": weight_column, "group_column": group_column}, "is for texts")
    model = model or getattr(echowell, first.needs.kind)(random_state=0)
    apply_settings(
        model, **settings, ridge=ridge, device=device, updatable=updatable or bool(earlier) or None
    )

    counted = _Counted(chain([first], pieces))
    with ExitStack() as stack:
        if cache is not None:
            stack.enter_context(echowell.embedding_cache(cache))
        if scheduler is not None:
            stack.enter_context(echowell.distributed.connect(scheduler))
        resuming = {"checkpoint": checkpoint, "keep_checkpoint": True}  # Until the model is saved.
        if update:
            model.partial_fit(_texts(counted), **resuming)
        elif is_text:
            validation_data = validating and _texts(validating)
            model.fit(
                _texts(counted), validation_data=validation_data, like=model if like else None, **resuming
            )
        else:
            every = list(counted)
            model.fit(
                *([row for piece in every for row in getattr(piece, name)] for name in ("inputs", "answers"))
            )
        model.save(
            output, notes={"columns": first.needs.columns, "label_separator": first.needs.label_separator}
        )
        if checkpoint is not None:
            checkpoint.unlink(missing_ok=True)
        summary = {"model": str(output), "train_rows": counted.rows, **estimates(model)}
        summary["seconds"] = time.perf_counter() - started
        result = score(model, testing) if testing else {}
    if as_json:
        print_json(summary | result)
        return
    print_facts(summary)
    if result:
        print()
        print_score(result)


class _Counted:
    def __init__(self, pieces: Iterable[Examples]) -> None:
        self._pieces, self.rows = pieces, 0

    def __iter__(self) -> Any:
        for piece in self._pieces:
            self.rows += len(piece.inputs)
            yield piece


def _texts(pieces: Iterable[Examples]) -> Any:
    from echowell.estimators.text.sharding import Pieces
    from echowell.io.texts import LabelledTexts

    return Pieces(
        LabelledTexts(each.inputs, each.answers, "", "", each.weights, each.groups) for each in pieces
    )


def _refuse(flags: dict[str, Any], reason: str) -> None:
    for name, value in flags.items():
        if value is not None:
            raise EchowellError(f"--{name.replace('_', '-')} {reason}: leave it out")

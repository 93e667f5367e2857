"""`echowell train`."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

import echowell
from echowell.cli import options
from echowell.cli.options import DATA, Embedding, Preset, Reader, Units, reads, refuse
from echowell.cli.report import estimates, held_out_report, print_held_out, print_score
from echowell.console import AsJson, print_facts, print_json
from echowell.errors import EchowellError

LABELS_SHOWN = 20


@reads(f"{options.LABELLED} feature_column weight_column group_column")
def train(
    read: Reader,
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
    regression: Annotated[
        bool, Option("--regression", help="Learn each label as a number, and not as a class.")
    ] = False,
    labels: Annotated[
        str | None,
        Option(metavar="FILE", help="A table of labels and their descriptions. With it, DATA is optional."),
    ] = None,
    per_step: Annotated[
        bool, Option("--per-step", help="Learn a label for each row of a recording, and not one for all.")
    ] = False,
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
    started = time.perf_counter()
    if forget and not update:
        raise EchowellError("--forget takes rows out of a model: name that model with --update")
    if not (data := data or []) and not forget and not labels:
        raise BadParameter("give the files to learn from", param_hint="DATA...")
    if (output := output or update) is None:
        raise BadParameter("give the file to save the model in", param_hint="--output")
    options.check_files([output, checkpoint], *data, *test or (), *validation or (), *forget or (), labels)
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
        refuse("does not go with --regression", **for_classes, update=update, like=like)
    if scheduler:
        refuse("is on this machine, and does not go with --scheduler", cache=cache)
    if update:
        refuse(
            "does not go with --update",
            like=like,
            validation=validation,
            group_column=read.keywords["group_column"],
        )
    if not (data or forget):
        columns = {name: read.keywords[name] or None for name in ("text_column", "feature_column")}
        refuse("goes with the first rows, which --update adds later, and there is no DATA", **columns)

    if earlier := update or like:
        refuse(f"is settled by {earlier}", **settings)
        if (model := echowell.load(earlier)).schema_.kind != "TextClassifier":
            raise EchowellError(
                f"--update and --like are for texts with labels, and {earlier} reads time series or scores"
            )
        schema, table = model.schema_, read(data) if data else None
    else:
        table = read(data) if data else None
        schema = echowell.Schema(
            table.suits(regression=regression, per_step=per_step) if table else "TextClassifier"
        )
        model = getattr(echowell, schema.kind)(random_state=0)
    if not schema.reads_texts:
        for_texts = {"validation": validation, "labels": labels, "checkpoint": checkpoint, "cache": cache}
        refuse("is for texts", **for_texts, scheduler=scheduler)
    examples = table.read(schema) if table else None
    # The other files are read now, so that a fault in them does not come to light only after the training.
    schema, unweighted = (
        examples.schema if examples else schema,
        {"weight_column": None, "group_column": None},
    )
    forgotten = read(forget).read(schema).stored() if forget else None
    testing, validating = (
        read(paths, **unweighted).read(schema).stored() if paths else None for paths in (test, validation)
    )
    options.apply_settings(
        model, **settings, ridge=ridge, device=device, updatable=updatable or bool(earlier) or None
    )
    if labels:
        model.set_params(
            label_descriptions=echowell.Data(labels, encoding=read.keywords["encoding"]).descriptions()
        )

    with ExitStack() as stack:
        if cache is not None:
            stack.enter_context(echowell.embedding_cache(cache))
        if scheduler is not None:
            stack.enter_context(echowell.distributed.connect(scheduler))
        resuming = (
            {"checkpoint": checkpoint, "keep_checkpoint": True} if checkpoint else {}
        )  # Until it is saved.
        if forgotten:
            model.forget(forgotten)
        if update and examples:
            model.partial_fit(examples, **resuming)
        elif not update:
            more = {"validation_data": validating, "like": like and model}
            model.fit(examples or [], **{name: each for name, each in more.items() if each}, **resuming)
        _save(model, output, bundle, notes=None if update else {})
        if checkpoint is not None:
            checkpoint.unlink(missing_ok=True)
        summary: dict[str, Any] = {"model": str(output), "train_rows": examples.rows if examples else 0}
        summary |= estimates(model) | ({"forgotten_rows": forgotten.rows} if forgotten else {})
        summary["seconds"] = time.perf_counter() - started
        if validating:
            validating.warn_if_learnt(model.schema_)
        elif examples and not update:  # After an update the accuracy is that of other rows than these.
            examples.warn_if_unlearnt(summary.get("held_out_accuracy"))
        result = model.evaluate(testing) if testing else {}

    if as_json:
        print_json(
            summary | {"understood": examples.summary() if examples else {}} | held_out_report(model) | result
        )
        return
    print_facts(summary)
    if result:
        print()
        print_score(result)
    else:
        print_held_out(held_out_report(model), LABELS_SHOWN)


def _save(model: Any, output: Path, bundle: bool, notes: dict[str, Any] | None) -> None:
    try:
        model.save(output, notes=notes, bundle=bundle or None)
    except EchowellError as error:
        if not bundle:
            raise
        model.save(output, notes=notes)
        raise EchowellError(f"{error.spelt()}. {output} was saved without its embedding") from error

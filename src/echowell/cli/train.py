"""`echowell train`."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

import echowell
from echowell.cli import options
from echowell.cli.options import Reader, reads, refuse
from echowell.cli.report import estimates, held_out_report, print_held_out, print_score
from echowell.console import AsJson, print_facts, print_json
from echowell.errors import EchowellError

LABELS_SHOWN = 20
# The flags that an earlier model settles.
SETTINGS = "preset embedding layer precision max_tokens ngrams units input_scaling balanced seed"


def _files(meaning: str) -> Any:
    return Option(metavar="DATA", help=meaning)


def _model(meaning: str) -> Any:
    return Option(metavar="MODEL", help=meaning)


@dataclass
class Flags:
    read: Reader
    data: Annotated[list[str] | None, options.DATA] = None
    output: Annotated[Path | None, options.MODEL_OUTPUT] = None
    test: Annotated[list[str] | None, _files("A file to evaluate on; repeat for more.")] = None
    validation: Annotated[
        list[str] | None, _files("Texts to choose and calibrate on, instead of left-out rows.")
    ] = None
    preset: options.Preset = None
    embedding: options.Embedding = None
    layer: Annotated[int | None, Option(help="The encoder's layer to read, from 1.")] = None
    precision: Annotated[str | None, Option(help="The encoder's: float32, int8 or bfloat16.")] = None
    max_tokens: Annotated[int | None, Option(help="Cut each text here. [default: read in full]")] = None
    ngrams: Annotated[bool | None, Option(help="Add a readout of n-grams. [default: yes]")] = None
    units: options.Units = None
    input_scaling: Annotated[float | None, Option(help="Of the reservoir. [default: automatic]")] = None
    ridge: Annotated[float | None, Option(help="The readout's penalty. [default: automatic]")] = None
    balanced: Annotated[bool | None, Option("--balanced", help="Weigh every class alike.")] = None
    seed: Annotated[int | None, Option(min=0, help="The seed of the reservoir. [default: 0]")] = None
    regression: Annotated[
        bool, Option("--regression", help="Learn each label as a number, and not as a class.")
    ] = False
    labels: Annotated[
        str | None,
        Option(metavar="FILE", help="A table of labels and their descriptions. With it, DATA is optional."),
    ] = None
    per_step: Annotated[
        bool, Option("--per-step", help="Learn a label for each row of a recording, and not one for all.")
    ] = False
    bundle: Annotated[bool, Option("--bundle", help="Put the encoder or the vectors inside the model.")] = (
        False
    )
    updatable: Annotated[
        bool | None, Option("--updatable", help="Keep the statistics that --update and `merge` need.")
    ] = None
    update: Annotated[Path | None, _model("Add DATA to this model, in place unless -o is given.")] = None
    forget: Annotated[
        list[str] | None, _files("With --update: take these rows out of the model, before adding any.")
    ] = None
    like: Annotated[Path | None, _model("Use this model's settings and weights, to merge with it.")] = None
    checkpoint: options.Checkpoint = None
    cache: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep up to 20 GB of the encoder's outputs for later runs."),
    ] = None
    scheduler: options.Scheduler = None
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu"
    as_json: AsJson = False

    def values(self, names: str) -> dict[str, Any]:
        """These flags, which may be those of the reader. One that was not given is None."""
        every = vars(self) | self.read.keywords
        return {name: None if every[name] == [] else every[name] for name in names.split()}


@reads(f"{options.LABELLED} feature_column weight_column group_column", Flags)
def train(flags: Flags) -> None:
    """Train a model on labelled texts or time series. Texts need not fit in memory."""
    started, output = time.perf_counter(), _checked_output(flags)
    model, schema, examples = _open(flags)
    # The other files are read now, so that a fault in them does not come to light only after the training.
    forgotten = flags.read(flags.forget).read(schema).stored() if flags.forget else None
    testing, validating = (
        flags.read(paths, weight_column=None, group_column=None).read(schema).stored() if paths else None
        for paths in (flags.test, flags.validation)
    )
    examples = examples.stored() if examples and testing else examples
    updatable = flags.updatable or bool(flags.update or flags.like) or None
    options.apply_settings(model, **flags.values(f"{SETTINGS} ridge device"), updatable=updatable)
    if flags.labels:
        described = echowell.Data(flags.labels, **flags.values("encoding"))
        model.set_params(label_descriptions=described.descriptions())

    with ExitStack() as stack:
        if flags.cache is not None:
            stack.enter_context(echowell.embedding_cache(flags.cache))
        if flags.scheduler is not None:
            stack.enter_context(echowell.distributed.connect(flags.scheduler))
        _learn(flags, model, examples, forgotten, validating)
        _save(flags, model, output)
        summary: dict[str, Any] = {"model": str(output), "train_rows": examples.rows if examples else 0}
        summary |= estimates(model) | ({"forgotten_rows": forgotten.rows} if forgotten else {})
        summary["seconds"] = time.perf_counter() - started
        if examples and not (flags.update or validating):  # Otherwise the accuracy is that of other rows.
            examples.warn_if_unlearnt(summary.get("held_out_accuracy"))
        if not flags.as_json:  # The model is saved, even if the test is refused.
            print_facts(summary)
        result = model.evaluate(testing, trained_on=examples) if testing else {}

    if flags.as_json:
        summary["understood"] = examples.summary() if examples else {}
        print_json(summary | held_out_report(model) | result)
    elif result:
        print()
        print_score(result)
    else:
        print_held_out(held_out_report(model), LABELS_SHOWN)


def _checked_output(flags: Flags) -> Path:
    """Where to save the model. Raises for flags that do not go together."""
    if flags.forget and not flags.update:
        raise EchowellError("--forget takes rows out of a model: name that model with --update")
    if not (flags.data or flags.forget or flags.labels):
        raise BadParameter("give the files to learn from", param_hint="DATA...")
    if (output := flags.output or flags.update) is None:
        raise BadParameter("give the file to save the model in", param_hint="--output")
    sources = (path for paths in flags.values("data test validation forget").values() for path in paths or ())
    options.check_files([output, flags.checkpoint], *sources, flags.labels)
    if (like := flags.like) and like.resolve() == output.resolve():
        raise EchowellError(
            f"--like would replace {like} and lose its rows: give another -o, or use --update"
        )
    if flags.regression:
        refuse("does not go with --regression", **flags.values("labels balanced updatable update like"))
    if flags.scheduler:
        refuse("is on this machine, and does not go with --scheduler", cache=flags.cache)
    if flags.update:
        refuse("does not go with --update", **flags.values("like validation group_column"))
    if not (flags.data or flags.forget):
        columns = flags.values("text_column feature_column")
        refuse("goes with the first rows, which --update adds later, and there is no DATA", **columns)
    return output


def _open(flags: Flags) -> tuple[Any, Any, Any]:
    """The model to fit, the schema by which to read further files, and the examples if there are any."""
    table = flags.read(flags.data) if flags.data else None
    if earlier := flags.update or flags.like:
        refuse(f"is settled by {earlier}", **flags.values(SETTINGS))
        if (schema := (model := options.load_model(earlier)).schema_).kind != "TextClassifier":
            raise EchowellError(
                f"--update and --like are for texts with labels, and {earlier} reads time series or scores"
            )
    else:
        kind = table.suits(**flags.values("regression per_step")) if table else "TextClassifier"
        schema, model = echowell.Schema(kind), getattr(echowell, kind)(random_state=0)
    if not schema.reads_texts:
        refuse("is for texts", **flags.values("validation labels checkpoint cache scheduler"))
    examples = table.read(schema) if table else None
    return model, examples.schema if examples else schema, examples


def _learn(flags: Flags, model: Any, examples: Any, forgotten: Any, validating: Any) -> None:
    # The checkpoint stays until the model is saved.
    resuming = {"checkpoint": flags.checkpoint, "keep_checkpoint": True} if flags.checkpoint else {}
    if forgotten:
        model.forget(forgotten)
    if not flags.update:
        more = {"validation_data": validating, "like": flags.like and model}
        model.fit(examples or [], **{name: each for name, each in more.items() if each}, **resuming)
    elif examples:
        if model.n_samples_seen_ and set(examples.stored().schema.checksums) & set(model.schema_.checksums):
            raise EchowellError(f"{flags.update} has already learnt this file: give only new rows")
        model.partial_fit(examples, **resuming)


def _save(flags: Flags, model: Any, output: Path) -> None:
    notes: dict[str, Any] | None = None if flags.update else {}
    try:
        model.save(output, notes=notes, bundle=flags.bundle or None)
    except EchowellError as error:
        if not flags.bundle:
            raise
        model.save(output, notes=notes)
        raise EchowellError(f"{error.spelt()}. {output} was saved without its embedding") from error
    if flags.checkpoint is not None:
        flags.checkpoint.unlink(missing_ok=True)

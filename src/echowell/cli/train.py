"""`echowell train` and `echowell tune`."""

import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from typer import BadParameter

import echowell
from echowell.cli import flags
from echowell.cli.flags import FEATURES, JSON, LABELLED, LEARNING, LONG_JOBS, TO_MODEL, Flag, Given, takes
from echowell.cli.report import estimates, print_held_out, print_score
from echowell.console import plain, print_facts, print_json, print_table
from echowell.errors import EchowellError

TRIALS, TRIALS_SHOWN = 40, 5
CLASHES = {"regression": "labels balanced updatable update like", "update": "like validation group_column"}
CLASHES |= {"scheduler": "cache"}
# An earlier model settles these.
FIXED = [
    *(flag for flag in LEARNING if flag is not flags.DEVICE),
    Flag("--layer N", int, "Which layer of the encoder to read, from 1."),
    Flag("--precision TYPE", str, "Run the encoder in float32, int8 or bfloat16."),
    Flag("--max-tokens N", int, "Read only the first N tokens of each text."),
    Flag("--ngrams/--no-ngrams", bool, "Also learn from words and short phrases. [default: yes]"),
    Flag("--input-scaling X", float, "How hard the inputs drive the reservoir. [default: automatic]"),
    Flag("--balanced", bool, "Weigh rare labels as much as common ones."),
]
CHANGEABLE = [
    Flag("--ridge X", float, "The penalty on large weights. [default: automatic]"),
    Flag("--updatable", bool, "Keep the statistics that --update and `merge` need."),
    flags.DEVICE,
]
TRAINING = [
    flags.DATA._replace(default=None),
    TO_MODEL,
    Flag("--test DATA", list[str], "Labelled data to score the model on."),
    Flag("--regression", bool, "Learn the labels as numbers, not as classes."),
    Flag("--per-step", bool, "Label each row of a recording, not the whole recording."),
    Flag("--validation DATA", list[str], "Texts to choose settings on, instead of held-out rows."),
    Flag("--labels FILE", str, "A table of labels and what they mean. DATA is then optional."),
    Flag("--bundle", bool, "Put the encoder or the word vectors inside the model's file."),
    Flag("--update MODEL", Path, "Add DATA to this model, in place unless -o is given."),
    Flag("--forget DATA", list[str], "Rows to take out of the --update model."),
    Flag("--like MODEL", Path, "Copy this model's settings and weights, to `merge` the two."),
    Flag("--cache FOLDER", Path, "Keep up to 20 GB of the encoder's work for later runs."),
    Flag("--weight-column COLUMN", str, "How much each text counts."),
    Flag("--group-column COLUMN", str, "Texts that agree here are held out together."),
]
TUNING = [
    Flag("DATA", str, "Labelled texts or recordings; with --horizon, series to forecast.", default=...),
    TO_MODEL,
    Flag("--trials N", int, "Try N settings in all. [default: 40, or no limit with --seconds]", 1),
    Flag("--seconds S", float, "Start no trial after this much searching."),
    Flag("--horizon N", int, "Tune a forecaster of N steps ahead.", 1, 10**6),
    Flag("--validation DATA", str, "A file to score the trials on. [default: a fifth of DATA]"),
]


@takes(*LABELLED, FEATURES, *TRAINING, *FIXED, *CHANGEABLE, *LONG_JOBS, JSON)
def train(given: Given) -> None:
    """Train a model on labelled texts or recordings.

    For example: echowell train tickets.csv -o tickets.esn
    """
    started = time.perf_counter()
    _check_flags(given)
    model, schema, examples = _open(given)
    # The other files are read now, so that a fault in them does not come to light only after the training.
    forgotten = given.table(given.forget).read(schema).stored() if given.forget else None
    testing, validating = (
        given.table(paths, weight_column=None, group_column=None).read(schema).stored() if paths else None
        for paths in (given.test, given.validation)
    )
    examples = examples.stored() if examples and testing else examples
    if given.labels:
        model.label_descriptions = echowell.Data(given.labels, encoding=given.encoding).descriptions()

    with ExitStack() as stack:
        if given.cache is not None:
            stack.enter_context(echowell.embedding_cache(given.cache))
        if given.scheduler is not None:
            stack.enter_context(echowell.distributed.connect(given.scheduler))
        _learn(given, model, examples, forgotten, validating)
        _save(given, model)
        summary: dict[str, Any] = {"model": str(given.output), "train_rows": examples.rows if examples else 0}
        summary |= estimates(model.describe()) | ({"forgotten_rows": forgotten.rows} if forgotten else {})
        summary["seconds"] = time.perf_counter() - started
        if examples and not (given.update or validating):  # Otherwise the accuracy is that of other rows.
            examples.warn_if_unlearnt(summary.get("held_out_accuracy"))
        if not given.json:  # The model is saved, even if the test is refused.
            print_facts(summary)
        result = model.evaluate(testing, trained_on=examples) if testing else {}

    if given.json:
        summary["understood"] = examples.summary() if examples else {}
        print_json(summary | model.held_out_scores() | result)
    elif result:
        print()
        print_score(result)
    else:
        print_held_out(model.held_out_scores())


def _check_flags(given: Given) -> None:
    """Raise for flags that do not go together. Without -o, the output is the model to update."""
    given.output = given.output or given.update
    if given.forget and not given.update:
        raise EchowellError("--forget takes rows out of a model: name that model with --update")
    if not (given.data or given.forget or given.labels):
        raise BadParameter("give the files to learn from", param_hint="DATA...")
    if given.output is None:
        raise BadParameter("give the file to save the model in", param_hint="--output")
    given.check_files("output checkpoint")
    if (like := given.like) and like.resolve() == given.output.resolve():
        raise EchowellError(f"--like would overwrite {like} and its rows: give another -o, or use --update")
    for flag in given.of(CLASHES):
        given.refuse(CLASHES[flag], f"does not go with --{flag}")
    if not (given.data or given.forget):
        given.refuse("text_column feature_column", "goes with the first rows, and there is no DATA")


def _open(given: Given) -> tuple[Any, Any, Any]:
    """The model to fit, the schema by which to read further files, and the examples if there are any."""
    table = given.table(given.data) if given.data else None
    if earlier := given.update or given.like:
        given.refuse(FIXED, f"is settled by {earlier}")
        if (schema := (model := echowell.load(earlier, allow_stream=False)).schema_).kind != "TextClassifier":
            raise EchowellError(f"--update and --like are for texts with labels, not for a {schema.kind}")
        model.set_params(**given.of("ridge device"), updatable=True)
    else:
        kind = table.suits(**given.of("regression per_step")) if table else "TextClassifier"
        schema, model = echowell.Schema(kind), given.new_model(kind, [*FIXED, *CHANGEABLE])
    if not schema.reads_texts:
        given.refuse("validation labels checkpoint cache scheduler", "is for texts")
    examples = table.read(schema) if table else None
    return model, examples.schema if examples else schema, examples


def _learn(given: Given, model: Any, examples: Any, forgotten: Any, validating: Any) -> None:
    # The checkpoint stays until the model is saved.
    resuming = {"checkpoint": given.checkpoint, "keep_checkpoint": True} if given.checkpoint else {}
    if forgotten:
        model.forget(forgotten)
    if not given.update:
        more = {"validation_data": validating, "like": given.like and model}
        model.fit(examples or [], **{name: each for name, each in more.items() if each}, **resuming)
    elif examples:
        if model.n_samples_seen_ and set(examples.stored().schema.checksums) & set(model.schema_.checksums):
            raise EchowellError(f"{given.update} has already learnt this file: give only new rows")
        model.partial_fit(examples, **resuming)


def _save(given: Given, model: Any) -> None:
    notes: dict[str, Any] | None = None if given.update else {}
    try:
        model.save(given.output, notes=notes, bundle=given.bundle)
    except EchowellError as error:
        if not given.bundle:
            raise
        model.save(given.output, notes=notes)
        raise EchowellError(f"{error.spelt()}. {given.output} was saved without its embedding") from error
    if given.checkpoint is not None:
        given.checkpoint.unlink(missing_ok=True)


@takes(*TUNING, *LEARNING, *LONG_JOBS, JSON, *LABELLED, FEATURES, *flags.DATES)
def tune(given: Given) -> None:
    """Search for better settings, and train a model with them."""
    started = time.perf_counter()
    given.check_files("output checkpoint")
    table = given.table(given.data)
    training = table.read("Forecaster" if given.horizon else table.suits())
    model = echowell.tune(
        given.new_model(training.schema.kind, [*LEARNING, "horizon"]),
        training,
        trials=given.trials or (TRIALS if given.seconds is None else None),
        validation_data=given.table(given.validation) if given.validation else None,
        **given.of("seconds checkpoint scheduler"),
    )
    if given.output:
        model.save(given.output)
    facts = {"model": given.output and str(given.output), "seconds": time.perf_counter() - started}
    if given.json:
        print_json(asdict(model.tuning_) | facts | ({"data": training.summary} if given.horizon else {}))
    else:
        _print_trials(model.tuning_, facts)


def _print_trials(tuning: Any, summary: dict[str, Any]) -> None:
    defaults, sign = tuning.trials[0], 1 if tuning.metric == "nrmse" else -1
    scored = [trial for trial in tuning.trials if trial.error is None]
    shown = sorted(scored, key=lambda trial: (trial is not tuning.best, sign * trial.score))[:TRIALS_SHOWN]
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

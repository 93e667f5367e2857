"""`echowell train`, `predict`, `evaluate` and `info`."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from echowell.cli.data import LabelColumn, Needs, TextColumn, read_examples, read_inputs
from echowell.cli.output import AsJson, print_csv, print_facts, print_json
from echowell.cli.reports import describe, print_score, score
from echowell.errors import EchowellError

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file written by `echowell train`.")]
Data = Annotated[
    str,
    Argument(metavar="DATA", help="Texts (CSV, TSV, TREC) or series (.ts, UCR's TSV); - for standard input."),
]
Units = Annotated[
    int | None, Option(min=1, max=10**6, help="The size of the reservoir. [default: automatic]")
]
Seed = Annotated[int, Option(min=0, help="The seed of the reservoir.")]


def train(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    test: Annotated[str | None, Option(metavar="DATA", help="A file to evaluate the model on.")] = None,
    embedding: Annotated[
        str | None,
        Option(
            help="hash (no download), or an ONNX encoder's Hugging Face id or folder. [default: MiniLM-L6]"
        ),
    ] = None,
    units: Units = None,
    seed: Seed = 0,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on labelled texts or time series."""
    import echowell

    started = time.perf_counter()
    check_output(output, data, test)
    if data == test == "-":
        raise EchowellError("standard input can be read only once: give DATA or --test as a file")
    examples = read_examples(data, text_column, label_column)
    kind = examples.needs.kind
    # Read now, so that a fault in it does not come to light only after the training.
    testing = None if test is None else read_examples(test, text_column, label_column, examples.needs)
    model = getattr(echowell, kind)(random_state=seed)
    if units is not None:
        model.set_params(reservoir__units=units)
    if embedding is not None:
        if kind != "TextClassifier":
            raise EchowellError(f"--embedding is for texts, and {data} holds time series: leave it out")
        model.set_params(embedding=embedding)
    model.fit(examples.inputs, examples.answers)
    model._save(output, notes={"columns": examples.needs.columns})

    estimates = {name: value for name, value in describe(model).items() if name.startswith("leave_one_out")}
    summary = {
        "model": str(output),
        "train_rows": len(examples.inputs),
        **estimates,
        "seconds": time.perf_counter() - started,
    }
    result = score(model, testing) if testing else {}
    if as_json:
        print_json(summary | result)
        return
    print_facts(summary)
    if result:
        print()
        print_score(result)


def predict(
    model_path: ModelPath,
    data: Data,
    text_column: TextColumn = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Print CSV with every class's probability.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a prediction for each row. Plain text, one text a line, will do too."""
    model, needs = _load(model_path)
    inputs = read_inputs(data, text_column, needs)
    if probabilities:
        if not hasattr(model, "classes_"):
            raise EchowellError(
                f"--probabilities is for classifiers, and {model_path} predicts numbers: leave it out"
            )
        table = model.predict_proba(inputs)
        predictions = model.classes_[table.argmax(axis=1)].tolist()
        if as_json:
            print_json({"predictions": predictions, "classes": model.classes_, "probabilities": table})
        else:
            rows = (
                [label, *(f"{share:.4f}" for share in row)]
                for label, row in zip(predictions, table, strict=True)
            )
            print_csv([["prediction", *model.classes_.tolist()], *rows])
    elif as_json:
        print_json({"predictions": model.predict(inputs)})
    else:
        for row in model.predict(inputs).reshape(len(inputs), -1).tolist():
            print(*row, sep=",")


def evaluate(
    model_path: ModelPath,
    data: Data,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data, class by class."""
    model, needs = _load(model_path)
    result = score(model, read_examples(data, text_column, label_column, needs))
    (print_json if as_json else print_score)(result)


def info(model_path: ModelPath, as_json: AsJson = False) -> None:
    """Show a saved model's settings and labels."""
    from echowell import load

    (print_json if as_json else print_facts)(
        describe(load(model_path)) | {"bytes": model_path.stat().st_size}
    )


def check_output(output: Path, *sources: str | None) -> None:
    from echowell.io.atomic import check_writable

    check_writable(output)
    if output.exists() and any(
        source and Path(source).exists() and output.samefile(source) for source in sources
    ):
        raise EchowellError(f"{output} is the data itself, and would be overwritten: choose another name")


def _load(path: Path) -> tuple[Any, Needs]:
    """A model that predicts row by row, and what it needs of a file."""
    from echowell.estimators.loading import load_with_notes

    model, notes = load_with_notes(path)
    if (kind := type(model).__name__) in ("ESNRegressor", "Forecaster"):
        raise EchowellError(
            f"{path} holds a model of steps ({kind}), not of rows: open it in Python with echowell.load"
        )
    if kind == "TextClassifier":
        return model, Needs(kind, columns=notes.get("columns"))
    classes = model.classes_.tolist() if kind == "SequenceClassifier" else None
    return model, Needs(kind, channels=model._fitted.features.channels, classes=classes)

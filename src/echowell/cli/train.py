"""`echowell train`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from echowell.cli.data import LabelColumn, TextColumn, read_examples
from echowell.cli.evaluate import print_score, score
from echowell.cli.info import describe
from echowell.cli.options import Data, Seed, Units
from echowell.cli.output import AsJson, check_output, print_facts, print_json
from echowell.errors import EchowellError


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

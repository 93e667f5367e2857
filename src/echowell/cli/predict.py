"""`echowell predict`."""

from typing import Annotated

from typer import Option

from echowell.cli.data import TextColumn, load_model, read_inputs
from echowell.cli.options import Data, ModelPath
from echowell.cli.output import AsJson, print_csv, print_json
from echowell.errors import EchowellError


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
    model, needs = load_model(model_path)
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

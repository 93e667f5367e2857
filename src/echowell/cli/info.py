"""`echowell info`."""

from typing import Any

from echowell.cli.options import ModelPath
from echowell.cli.output import AsJson, print_facts, print_json

HELD_OUT_SCORES = ("held_out_accuracy", "leave_one_out_accuracy", "leave_one_out_rmse")


def info(model_path: ModelPath, as_json: AsJson = False) -> None:
    """Show a saved model's settings and labels."""
    from echowell import load

    (print_json if as_json else print_facts)(
        load(model_path).describe() | {"bytes": model_path.stat().st_size}
    )


def estimates(model: Any) -> dict[str, float]:
    """How well the model did on rows that it had not learnt from."""
    return {name: value for name, value in model.describe().items() if name in HELD_OUT_SCORES}

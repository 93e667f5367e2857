"""`echowell info`."""

from typing import Annotated, Any

from typer import Option

from echowell.cli.card import model_card
from echowell.cli.options import ModelPath
from echowell.cli.output import AsJson, check_picture, print_facts, print_json
from echowell.cli.report import CoveragePicture, draw_coverage, held_out_report, print_held_out
from echowell.errors import EchowellError

# What the command line notes for its own use.
OWN_NOTES = ("fingerprints", "recordings")
HELD_OUT_SCORES = ("held_out_accuracy", "leave_one_out_accuracy", "leave_one_out_rmse", "held_out_rmse")


def info(
    model_path: ModelPath,
    card: Annotated[bool, Option("--card", help="Print a model card in Markdown instead.")] = False,
    coverage: CoveragePicture = None,
    as_json: AsJson = False,
) -> None:
    """Show a saved model's settings, labels, embedding and held-out scores."""
    from echowell import load

    if card and as_json:
        raise EchowellError("--card and --json are two forms of the same facts: drop one")
    model = load(model_path)
    notes = {name: note for name, note in model.notes_.items() if note is not None and name not in OWN_NOTES}
    facts, report = model.describe() | {"bytes": model_path.stat().st_size}, held_out_report(model)
    if coverage is not None:
        check_picture("--coverage", coverage, str(model_path))
        if not report:
            raise EchowellError(f"{model_path} has no held-out report of classes: use `evaluate --coverage`")
        draw_coverage(report["held_out_coverage"], coverage)
    if card:
        print(model_card(model_path.name, facts, report, notes))
    elif as_json:
        print_json(facts | report)
    else:
        print_facts(facts | {f"note {name}": note for name, note in notes.items()})
        print_held_out(report)


def estimates(model: Any) -> dict[str, float]:
    """How well the model did on rows that it had not learnt from."""
    return {name: value for name, value in model.describe().items() if name in HELD_OUT_SCORES}

"""`echowell info`."""

from typing import Any

from echowell.cli.options import ModelPath
from echowell.cli.output import AsJson, check_picture, print_facts, print_json
from echowell.cli.report import CoveragePicture, draw_coverage, held_out_report, print_held_out
from echowell.errors import EchowellError

HELD_OUT_SCORES = ("held_out_accuracy", "leave_one_out_accuracy", "leave_one_out_rmse")


def info(model_path: ModelPath, coverage: CoveragePicture = None, as_json: AsJson = False) -> None:
    """Show a saved model's settings, labels and held-out scores."""
    from echowell import load

    model = load(model_path)
    facts, report = model.describe() | {"bytes": model_path.stat().st_size}, held_out_report(model)
    if coverage is not None:
        check_picture("--coverage", coverage, str(model_path))
        if not report:
            raise EchowellError(f"{model_path} has no held-out report of classes: use `evaluate --coverage`")
        draw_coverage(report["held_out_coverage"], coverage)
    if as_json:
        print_json(facts | report)
    else:
        print_facts(facts)
        print_held_out(report)


def estimates(model: Any) -> dict[str, float]:
    """How well the model did on rows that it had not learnt from."""
    return {name: value for name, value in model.describe().items() if name in HELD_OUT_SCORES}

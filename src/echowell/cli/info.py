"""`echowell info`."""

from typing import Any

from echowell.cli.options import ModelPath
from echowell.cli.output import AsJson, print_facts, print_json

RESERVOIR_FACTS = (
    "units",
    "topology",
    "spectral_radius",
    "leak_rate",
    "input_scaling",
    "bias_scaling",
    "dtype",
)


def info(model_path: ModelPath, as_json: AsJson = False) -> None:
    """Show a saved model's settings and labels."""
    from echowell import load

    (print_json if as_json else print_facts)(
        describe(load(model_path)) | {"bytes": model_path.stat().st_size}
    )


def describe(model: Any) -> dict[str, Any]:
    """The settings that a fitted model uses, with whatever "auto" came to."""
    facts: dict[str, Any] = {"estimator": type(model).__name__}
    for name, value in model.get_params(deep=False).items():
        if name not in ("reservoir", "random_state", "updatable"):
            facts[name] = getattr(model, f"{name}_", value)
    if model.reservoir_ == "passthrough":
        facts["reservoir"] = "passthrough"
    else:
        layers = model.reservoir_ if isinstance(model.reservoir_, list) else [model.reservoir_]
        for name in *RESERVOIR_FACTS, "random_state":
            values = [_setting(layer, name) for layer in layers]
            facts[name] = values if len(values) > 1 else values[0]
    if hasattr(model, "classes_"):
        facts["classes"] = model.classes_.tolist()
        facts["leave_one_out_accuracy"] = model._fitted.readout.held_out_accuracy
    elif hasattr(model._fitted, "held_out_rmse"):
        facts["leave_one_out_rmse"] = model._fitted.held_out_rmse
    return facts


def _setting(reservoir: Any, name: str) -> Any:
    import numpy as np

    value = reservoir.leak_rate_ if name == "leak_rate" else getattr(reservoir, name)
    if name == "dtype":
        return reservoir.leak_rate_.dtype.name
    if np.ndim(value) == 0:
        return "as supplied" if value == "auto" else value  # Fitting settles all that it draws.
    least, most = float(np.min(value)), float(np.max(value))
    return float(f"{least:.6g}") if least == most else f"{least:.3g} to {most:.3g}"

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
        if name not in ("reservoir", "random_state", "updatable", "device") and value is not None:
            facts[name] = getattr(model, f"{name}_", value)
    if "preset" in facts:
        facts |= _of_texts(model._fitted)
    if model.reservoir_ == "passthrough":
        facts["reservoir"] = "passthrough"
    else:
        layers = model.reservoir_ if isinstance(model.reservoir_, list) else [model.reservoir_]
        for name in *RESERVOIR_FACTS, "random_state":
            values = [_setting(layer, name) for layer in layers]
            facts[name] = values if len(values) > 1 else values[0]
    if hasattr(model, "classes_"):
        facts["classes"] = model.classes_.tolist()
    return facts | estimates(model)


def estimates(model: Any) -> dict[str, float]:
    """How well the model did on rows that it had not learnt from."""
    fitted = model._fitted
    if hasattr(model, "held_out_accuracy_"):
        return {"held_out_accuracy": model.held_out_accuracy_}
    if hasattr(model, "classes_"):
        return {"leave_one_out_accuracy": fitted.readout.held_out_accuracy}
    return {"leave_one_out_rmse": fitted.held_out_rmse} if hasattr(fitted, "held_out_rmse") else {}


def _of_texts(fitted: Any) -> dict[str, Any]:
    layer = getattr(fitted.features.embedding, "layer", None)
    return {
        **({} if layer is None else {"layer": layer}),
        "ngrams": len(fitted.ngrams.buckets) if fitted.ngrams else 0,
        "ngram_share": fitted.ngram_share,
        "multilabel": fitted.labelling != "single",
        "updatable": fitted.summary is not None,
    }


def _setting(reservoir: Any, name: str) -> Any:
    import numpy as np

    value = reservoir.leak_rate_ if name == "leak_rate" else getattr(reservoir, name)
    if name == "dtype":
        return reservoir.leak_rate_.dtype.name
    if np.ndim(value) == 0:
        return "as supplied" if value == "auto" else value  # Fitting settles all that it draws.
    least, most = float(np.min(value)), float(np.max(value))
    return float(f"{least:.6g}") if least == most else f"{least:.3g} to {most:.3g}"

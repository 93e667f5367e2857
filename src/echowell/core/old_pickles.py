"""Stand-ins for the modules that pickles of format 3 name, and that have since moved.

A stand-in finds a class by its name: among the parts of a model file, the public names, or in `HOMES`.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import echowell

MOVED = ("echowell.embeddings.", "echowell.estimators.", "echowell.models.")
PACKAGES = ("embeddings", "estimators", "models", "forecast", "sequence", "smoothing", "stepwise", "text")
# Today's module, for each old one with a class that is neither a part nor a public name.
HOMES = {
    "echowell.estimators.saving": "core.saving",
    "echowell.estimators.forecast.evaluation": "forecast.evaluation",
    "echowell.estimators.stepwise.anomalies": "signals.anomalies.estimator",
    "echowell.estimators.stepwise.stream": "signals.stream",
    "echowell.models.anomaly_model": "signals.anomalies.model",
    "echowell.models.outputs": "core.outputs",
    "echowell.models.step_classes": "signals.labels.model",
    "echowell.models.table_columns": "text.columns",
}


class StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            from echowell.modelfile.parts import PARTS, imported

            if home := HOMES.get(self.__name__) or {own: module for module, own in PARTS.values()}.get(name):
                return imported(home, name)
            if name[0].isupper():
                return getattr(echowell, name)
        raise AttributeError(f"{self.__name__} has moved, and has no {name}: see docs/api.md")


class Finder:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        loader: Any = self
        spec = ModuleSpec(name, loader, is_package=name.rpartition(".")[2] in PACKAGES)
        return spec if f"{name}.".startswith(MOVED) else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """A stand-in has no code to run."""


sys.meta_path.append(Finder())

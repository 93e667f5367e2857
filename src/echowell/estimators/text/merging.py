"""Combining models that were fitted on separate shards."""

from collections.abc import Iterable, Iterator
from copy import copy
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from echowell import checks
from echowell.embeddings.static_table import PREFIX
from echowell.errors import EchowellError
from echowell.estimators.base import given_ridge
from echowell.estimators.targets import as_classes, check_class_limit
from echowell.estimators.text import TextClassifier
from echowell.estimators.text.reading import VALIDATION_ROWS
from echowell.estimators.text.solving import Evidence, covering, require_solving_memory, solve
from echowell.estimators.text.text_model import TextModel
from echowell.estimators.text.text_statistics import Sample, Summary
from echowell.readout.accumulators import SMALLEST_GRAM_RIDGE
from echowell.reservoir.stack import Stack
from echowell.runtime import devices

# The same settings give the same weights to this, on any processor.
ROUNDING = 1e-4
WEIGHTS = ("connections", "recurrent weights", "input weights", "bias", "leak")


def merge(models: Iterable[TextClassifier]) -> TextClassifier:
    """The classifier of all the rows that these updatable classifiers were fitted on. They are not changed.

    They must have the same settings and `random_state`, and may have seen different labels. A row that two
    of them saw counts twice. Given an iterator, only the first and one other are held at a time.
    """
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise checks.refuse("models", models, "a list of fitted TextClassifiers")
    first, merged = None, None
    for number, model in enumerate(models, 1):
        if not isinstance(model, TextClassifier):
            raise EchowellError(
                f"only TextClassifiers can be merged; model {number} is a {type(model).__name__}"
            )
        if model._fitted.summary is None:
            raise EchowellError(
                f"model {number} kept no statistics: fit it with updatable=True (--updatable)"
            )
        if first is None or merged is None:
            first, merged = model, _Part.of(model._fitted)
            continue
        for name, own, other in _differences(first, model):
            raise EchowellError(
                f"model {number} cannot be merged with model 1: they differ in {name} ({other} against "
                f"{own}). Fit every shard with the same settings and random_state, or with `train --like`"
            )
        rows = merged.summary.rows + model._fitted.summary.rows
        require_solving_memory(rows, first._fitted.features.size, len(merged.classes), first.ridge)
        merged = _Part.of(model._fitted).added_to(merged)
    if first is None or merged is None:
        raise EchowellError("there are no models to merge")
    result, fitted = copy(first), first._fitted
    with devices.using(first.device):
        evidence = Evidence(
            merged.summary, covering(merged.validation, len(merged.validated), len(merged.classes))
        )
        result._model = solve(
            fitted.features, merged.classes, fitted.labelling, given_ridge(first.ridge), evidence
        )
    return result


class _Part:
    def __init__(
        self, classes: Any, summary: Summary, validation: Sample | None, validated: set[Any]
    ) -> None:
        self.classes, self.summary, self.validation = classes, summary, validation
        self.validated = validated
        """The classes of the models that had validation rows."""

    @classmethod
    def of(cls, model: TextModel) -> "_Part":
        assert model.summary is not None
        classes = model.readout.classes
        return cls(
            classes, model.summary, model.validation, set(classes.tolist() if model.validation else ())
        )

    def added_to(self, other: "_Part") -> "_Part":
        classes = as_classes([*other.classes.tolist(), *self.classes.tolist()])
        check_class_limit(len(classes))
        summaries, validations = [], []
        for part in other, self:
            columns = np.searchsorted(classes, part.classes), len(classes)
            summaries.append(part.summary.widened(*columns))
            validations += [part.validation.widened(*columns)] if part.validation else []
        return _Part(
            classes,
            Summary.plus(*summaries),
            reduce(Sample.plus, validations).head(VALIDATION_ROWS) if validations else None,
            self.validated | other.validated,
        )


def _differences(first: TextClassifier, second: TextClassifier) -> Iterator[tuple[str, Any, Any]]:
    own, other = _described(first), _described(second)
    yield from ((name, value, other.get(name)) for name, value in own.items() if value != other.get(name))
    features = first._fitted.features, second._fitted.features
    for name, (left, right) in zip(WEIGHTS, zip(*map(_arrays, features), strict=True), strict=True):
        if left.shape != right.shape or not np.allclose(
            left, right, ROUNDING, ROUNDING * np.abs(left).max(initial=0)
        ):
            yield f"the reservoir's {name}", "one set", "another"


def _arrays(features: Any) -> list[Any]:
    network = features.stack.network
    return [
        network.recurrent.indices,
        network.recurrent.data,
        network.input_weights,
        network.bias,
        network.leak,
    ]


def _described(model: TextClassifier) -> dict[str, Any]:
    fitted = model._fitted
    features, embedding = fitted.features, fitted.features.embedding
    # A file may lie elsewhere on another machine: its checksum says what it is.
    identity = {
        f"the embedding's {name}": getattr(embedding, name, None) for name in ("digest", "layer", "precision")
    }
    return {
        "embedding": embedding.name
        if not Path(embedding.name.removeprefix(PREFIX)).is_absolute()
        else "a file",
        **identity,
        **{name: getattr(features, name) for name in ("pooling", "bidirectional", "max_tokens")},
        **_reservoir_settings(features.stack),
        "ngrams": fitted.ngrams is not None,
        "ridge": model.ridge,
        f"being fitted with a ridge below {SMALLEST_GRAM_RIDGE:g}": fitted.summary
        and fitted.summary.tiny_ridge,
        "class_weight": model.class_weight,
        "the form of the labels": fitted.labelling,
    }


def _reservoir_settings(stack: Stack) -> dict[str, Any]:
    settings: dict[str, Any] = {"the number of reservoirs": len(stack.layers)}
    for depth, layer in enumerate(stack.layers, 1):
        where = f" of reservoir {depth}" if len(stack.layers) > 1 else ""
        own = {"units": layer._network.units} | layer.get_params(deep=False)
        settings |= {
            name + where: value for name, value in own.items() if isinstance(value, int | float | str)
        }
    return settings

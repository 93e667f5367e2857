"""Combining models that were fitted on separate shards."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import reduce
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from echowell import checks
from echowell.arrays import Array
from echowell.core.estimator import given_ridge
from echowell.core.stack import Stack
from echowell.core.targets import as_classes
from echowell.errors import EchowellError
from echowell.readout.accumulators import SMALLEST_GRAM_RIDGE
from echowell.readout.row_summary import KeptRows, Sample, Summary, joined_ledgers
from echowell.runtime import devices
from echowell.text.classifier import TextClassifier
from echowell.text.embeddings.static_table import PREFIX
from echowell.text.ledger import are_learnt, split_for_judging
from echowell.text.solving import covering, require_solving_memory, solve
from echowell.text.summarising import VALIDATION_ROWS

# The same settings give the same weights to this, on any processor.
ROUNDING = 1e-4
WEIGHTS = {"connections": "recurrent.indices", "recurrent weights": "recurrent.data"}
WEIGHTS |= {"input weights": "input_weights", "bias": "bias", "leak": "leak"}


def merge(models: Iterable[TextClassifier]) -> TextClassifier:
    """The classifier of all the rows that these updatable classifiers were fitted on. They are not changed.

    They must have the same settings and `random_state`, and may have seen different labels. A row that two
    of them saw counts twice. Given an iterator, only the first and one other are held at a time.
    Raises `EchowellError` for models that do not match, or that learnt mostly the same rows.
    """
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise checks.refuse("models", models, "a list of fitted TextClassifiers")
    if (first := next(models := iter(models), None)) is None:
        raise EchowellError("there are no models to merge")
    merged, classes, checksums = _kept_rows(1, first), first.classes_, first.schema_.checksums
    validated, fitted = set(classes.tolist() if merged.validation else ()), first._fitted
    for number, model in enumerate(models, 2):
        kept = _kept_rows(number, model)
        for name, own, other in _differences(first, model):
            raise EchowellError(
                f"model {number} cannot be merged with model 1: they differ in {name} ({other} against "
                f"{own}). Fit every shard with the same settings and random_state, or with `train --like`"
            )
        rows = merged.summary.rows, kept.summary.rows
        if set(checksums) & set(model.schema_.checksums) or are_learnt(merged.ledger, kept.ledger, *rows):
            raise EchowellError(
                f"many rows of model {number} are already learnt by an earlier model, and would count twice: "
                "leave it out. To make rows count more, give them weights"
            )
        require_solving_memory(sum(rows), fitted.features.size, len(classes), given_ridge(first.ridge))
        checksums += model.schema_.checksums
        validated.update(model.classes_.tolist() if kept.validation else ())
        classes, merged = _joined((classes, merged), (model.classes_, kept))

    result = copy(first)
    result._statistics = replace(merged, validation=covering(merged.validation, len(validated), len(classes)))
    with devices.using(first.device):
        rest, held = split_for_judging(result._statistics)
        labelling = fitted.classes.labelling
        result._model, _ = solve(fitted.features, classes, labelling, first._settings(), rest, held)
    result._schema = replace(first.schema_, checksums=checksums)
    return result


def _kept_rows(number: int, model: Any) -> KeptRows:
    if not isinstance(model, TextClassifier):
        raise EchowellError(f"only TextClassifiers can be merged; model {number} is a {type(model).__name__}")
    return model._kept_rows(f"model {number}")


def _joined(*parts: tuple[Array, KeptRows]) -> tuple[Array, KeptRows]:
    """The classes and the rows of all the parts together."""
    classes = as_classes([label for own, _ in parts for label in own.tolist()])
    summaries, validations = [], []
    for own, kept in parts:
        columns = np.searchsorted(classes, own), len(classes)
        summaries.append(kept.summary.widened(*columns))
        validations += [kept.validation.widened(*columns)] if kept.validation else []
    validation = reduce(Sample.plus, validations).head(VALIDATION_ROWS) if validations else None
    ledger = reduce(joined_ledgers, (kept.ledger for _, kept in parts))
    return classes, KeptRows(reduce(Summary.plus, summaries), validation, ledger)


def _differences(first: TextClassifier, second: TextClassifier) -> Iterator[tuple[str, Any, Any]]:
    own, other = _described(first), _described(second)
    yield from ((name, value, other.get(name)) for name, value in own.items() if value != other.get(name))
    for name, path in WEIGHTS.items():
        left, right = (attrgetter(path)(model._fitted.features.stack.network) for model in (first, second))
        tolerance = ROUNDING * np.abs(left).max(initial=0)
        if left.shape != right.shape or not np.allclose(left, right, ROUNDING, tolerance):
            yield f"the reservoir's {name}", "one set", "another"


def _described(model: TextClassifier) -> dict[str, Any]:
    fitted = model._fitted
    features, embedding = fitted.features, fitted.features.embedding
    # A file may lie elsewhere on another machine: its checksum says what it is.
    identity = {
        f"the embedding's {name}": getattr(embedding, name, None)
        for name in ("digest", "layer", "precision", "skips_final_norm", "prefix")
    }
    is_file = Path(embedding.name.removeprefix(PREFIX)).is_absolute()
    return {
        "embedding": "a file" if is_file else embedding.name,
        **identity,
        **{name: getattr(features, name) for name in ("pooling", "bidirectional", "max_tokens")},
        "ngrams": fitted.ngrams is not None,
        "direct": features.direct is not None,
        "the encoder's middle layers": getattr(embedding, "middle", ()),
        "label_descriptions": model.label_descriptions,
        **_reservoir_settings(features.stack),
        "ridge": model.ridge,
        f"being fitted with a ridge below {SMALLEST_GRAM_RIDGE:g}": model._statistics.summary.tiny_ridge,
        "class_weight": model.class_weight,
        "the form of the labels": fitted.classes.labelling,
    }


def _reservoir_settings(stack: Stack) -> dict[str, Any]:
    settings: dict[str, Any] = {"the number of reservoirs": len(stack.layers)}
    for depth, layer in enumerate(stack.layers, 1):
        where = f" of reservoir {depth}" if len(stack.layers) > 1 else ""
        own = {"units": layer.network.units} | layer.settings
        settings |= {
            name + where: value for name, value in own.items() if isinstance(value, int | float | str)
        }
    return settings

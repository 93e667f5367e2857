"""Predicting for the texts of a Dask collection."""

from collections.abc import Callable
from typing import Any

from echowell.errors import EchowellError
from echowell.runtime.cluster import check_collection, constant, own_core


def map_texts(function: Callable[[Any], Any], texts: Any) -> Any:
    """A lazy Bag or Series with the function's result for each text. Of a DataFrame, that is its "text"."""
    check_collection(texts)
    if not hasattr(texts, "ndim"):
        return texts.map_partitions(_for_bag, constant(function))
    if texts.ndim == 2:
        if "text" not in texts.columns:
            raise EchowellError("the DataFrame has no column 'text': select the column of texts")
        texts = texts["text"]
    return texts.map_partitions(_for_series, constant(function), meta=("prediction", object))


def _for_bag(texts: Any, function: Callable[[Any], Any]) -> list[Any]:
    with own_core():
        results = function(list(texts))
    return list(results.tolist() if hasattr(results, "tolist") else results)


def _for_series(texts: Any, function: Callable[[Any], Any]) -> Any:
    return type(texts)(_for_bag(texts, function), texts.index, object, "prediction")

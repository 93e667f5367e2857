"""Predicting for the texts of a Dask collection."""

from collections.abc import Callable
from typing import Any

from echowell.errors import EchowellError
from echowell.runtime.cluster import check_collection, constant, own_core


def map_texts(function: Callable[[Any], Any], texts: Any, is_table: bool) -> Any:
    """A lazy Bag or Series with the function's result for each text.

    A DataFrame's texts are its column "text", unless the model reads it as a table.
    """
    check_collection(texts)
    if not hasattr(texts, "ndim"):
        return texts.map_partitions(_for_bag, constant(function))
    if texts.ndim == 2 and not is_table:
        if "text" not in texts.columns:
            raise EchowellError("the DataFrame has no column 'text': select the column of texts")
        texts = texts["text"]
    return texts.map_partitions(_for_series, constant(function), meta=("prediction", object))


def _for_bag(texts: Any, function: Callable[[Any], Any]) -> list[Any]:
    with own_core():
        results = function(texts if getattr(texts, "ndim", 1) == 2 else list(texts))
    return list(results.tolist() if hasattr(results, "tolist") else results)


def _for_series(texts: Any, function: Callable[[Any], Any]) -> Any:
    import pandas as pd

    return pd.Series(_for_bag(texts, function), texts.index, object, "prediction")

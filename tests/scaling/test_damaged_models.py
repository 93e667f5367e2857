"""Whatever a file holds under a valid checksum, using it gives a finite result or echowell's own error."""

import json
import warnings
from contextlib import chdir, suppress
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_trees import read_tree, write_tree

from echowell import EchowellError, load

MODELS = Path(__file__).parents[1] / "fixtures" / "models"
# A changed name of an encoder would be looked up on the hub.
NAMES = sorted(path.stem for path in MODELS.glob("*.esn") if "minilm" not in path.stem)
GONE = object()
STRANGERS = [GONE, None, True, 0, -1, 2, 10**12, 10**30, 0.5, float("nan"), "", "x", [], [1], {}, np.ones(2)]
FOR_ARRAYS = [
    lambda array: array[1:],
    lambda array: array[:0],
    lambda array: array[..., 1:],
    lambda array: array[::-1],
    lambda array: array[None],
    lambda array: array[..., None],
    lambda array: array.T,
    lambda array: np.array(array.sum()),
    lambda array: np.concatenate([array, array]),
    lambda array: array + 1,
    lambda array: array * 1000,
    lambda array: np.zeros_like(array),
    lambda array: np.append(array.flat[:-1], np.zeros(1, array.dtype)),
    lambda array: array * np.nan,
    *(lambda array, kind=kind: (array * -1.0).astype(kind) for kind in ("f2", "f4", "f8", "i4", "u1", "?")),
]


def places(node):
    """Every value in the tree, as its container and its key."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def replacements(value, tree):
    if isinstance(value, np.ndarray):
        return [*STRANGERS[:4], *(change(value) for change in FOR_ARRAYS)]
    if isinstance(value, dict) and "part" in value:
        objects = {own[key]: dict(own) for own, key in places(deepcopy(tree)) if key == "part"}
        return [*STRANGERS[:4], *objects.values()]
    if isinstance(value, list):
        return [*STRANGERS, value[1:], value * 2, value[::-1]]
    return [
        *STRANGERS,
        *([not value] if isinstance(value, bool) else [value + 1] if isinstance(value, int) else []),
    ]


def numbers_in(result):
    arrays = map(np.asarray, result if isinstance(result, tuple) else [result])
    return [array for array in arrays if array.dtype.kind == "f"]


def use(name, tree, path):
    write_tree(path, tree)
    with suppress(EchowellError), chdir(MODELS):
        model = load(path)
        model.describe()
        for call in json.loads((MODELS / f"{name}.json").read_text())["calls"]:
            result = getattr(model, call["method"])(*call["arguments"])
            if call["method"] != "partial_fit":
                assert all(np.isfinite(each).all() for each in numbers_in(result))


def put(container, key, value):
    if value is GONE:
        del container[key]
    else:
        container[key] = value


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32))
@pytest.mark.slow
def test_a_changed_tree(tmp_path_factory, name, seed):
    rng, tree = np.random.default_rng(seed), read_tree(MODELS / f"{name}.esn")
    # Most of a tree is settings, of which predicting reads none.
    unread = {id(each) for own, key in places(tree) if key == "settings" for each, _ in places(own[key])}
    options = [(own, key) for own, key in places(tree) if id(own) not in unread or rng.random() < 0.1]
    container, key = options[rng.integers(len(options))]
    with warnings.catch_warnings(action="ignore"):
        values = replacements(container[key], tree)
        put(container, key, values[rng.integers(len(values))])
        use(name, tree, tmp_path_factory.getbasetemp() / "changed.esn")


def test_rows_that_start_beyond_an_empty_matrix_never_reach_the_kernel(tmp_path):
    tree = read_tree(MODELS / "esn_regressor.esn")
    matrix = next(own for own, key in places(tree) if key == "indptr")
    matrix["indptr"] = np.array([0, 10**9, 0, 0, 0, 0, 0])
    write_tree(tmp_path / "model", tree)
    with pytest.raises(EchowellError, match="invalid indices"):
        load(tmp_path / "model")

import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose

from echowell import Reservoir, TextClassifier


@pytest.fixture(scope="session")
def fixed():
    """A classifier with nothing left to choose, whose fits must agree however the rows are divided."""

    def make(**settings):
        usual = {"embedding": "hash", "reservoir": Reservoir(30), "ngrams": False, "ridge": 0.5}
        return TextClassifier(**usual | {"random_state": 0} | settings)

    return make


@pytest.fixture(scope="session")
def corpus():
    """Texts of five common words and one of the three of their class. Some labels are wrong."""

    def make(rows, classes="abc", seed=0):
        rng = np.random.default_rng(seed)
        labels, common = rng.choice(list(classes), rows).tolist(), rng.integers(40, size=(rows, 5))
        told = np.where(rng.random(rows) < 0.1, rng.choice(list(classes), rows), labels)
        texts = [
            f"{own}{row[0] % 3} w" + " w".join(map(str, row)) for own, row in zip(told, common, strict=True)
        ]
        return texts, labels

    return make


@pytest.fixture(scope="session")
def assert_same(corpus):
    texts = corpus(40, seed=99)[0]

    def check(model, expected, tolerance=1e-4):
        assert model.classes_.tolist() == expected.classes_.tolist()
        for method in "decision_function", "predict_proba":
            assert_allclose(getattr(model, method)(texts), getattr(expected, method)(texts), 0, tolerance)

    return check


@pytest.fixture
def write_csv(tmp_path):
    def write(name, texts, labels):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])
        return tmp_path / name

    return write


@pytest.fixture
def shard_rows(monkeypatch):
    return lambda rows: monkeypatch.setattr("echowell.text.batch.SHARD_ROWS", rows)

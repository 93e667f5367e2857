"""A table means the same whichever library holds it, and a masked value is a missing one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from echowell import (
    EchowellError,
    EchowellWarning,
    ESNRegressor,
    Reservoir,
    SequenceClassifier,
    SequenceRegressor,
    TextClassifier,
)

VALUES = np.random.default_rng(0).normal(size=(40, 12))
COLUMNS = {f"c{index}": column for index, column in enumerate(VALUES.T)}
TEXTS, LABELS = ["warm soup", "cold rain", "hot soup", "more rain"], ["food", "weather", "food", "weather"]


def small(kind, **settings):
    return kind(reservoir=Reservoir(10), random_state=0, **settings)


@pytest.fixture(params=["pandas.DataFrame", "polars.DataFrame", "pyarrow.table", "pyarrow.record_batch"])
def table(request):
    library, name = request.param.split(".")
    return getattr(pytest.importorskip(library), name)


@pytest.mark.parametrize("kind", [SequenceClassifier, SequenceRegressor, ESNRegressor])
def test_a_tables_rows_are_its_rows(table, kind):
    y = (VALUES[:, 0] > 0).astype(int)
    model = small(kind).fit(table(COLUMNS), table({"y": y})["y"])
    assert model.predict(table(COLUMNS)) == pytest.approx(small(kind).fit(VALUES, y).predict(VALUES))


def test_a_reservoir_runs_a_table_as_an_array(table):
    reservoir = Reservoir(10, random_state=0).fit(table(COLUMNS))
    assert_array_equal(reservoir.run(table(COLUMNS)), reservoir.run(VALUES))


def test_a_list_of_tables_is_many_series_whose_columns_must_agree(table):
    ordered, swapped, other = (
        table({name: COLUMNS[name] for name in names}) for names in [("c0", "c1"), ("c1", "c0"), ("c0", "c2")]
    )
    model = small(ESNRegressor).fit([ordered] * 2, [table({"y": VALUES[:, 2]})["y"]] * 2)
    assert [each.shape for each in model.predict([ordered] * 3)] == [(40,)] * 3
    classifier = small(SequenceClassifier).fit([ordered] * 2, [0, 1])
    for predict in model.predict, classifier.predict, lambda tables: model.stream().predict(*tables):
        np.testing.assert_allclose(predict([swapped]), predict([ordered]), atol=1e-12)
        with pytest.raises(EchowellError, match=r"'c1'.*'c2'"):
            predict([other])


@pytest.mark.slow
def test_texts_and_labels_as_columns_or_tables(table):
    def scores(X, y, texts):
        return small(TextClassifier, embedding="hash").fit(X, y).decision_function(texts)

    both, texts = table({"text": TEXTS, "label": LABELS}), table({"words": TEXTS})
    for given in (
        (both["text"], both["label"], both["text"]),
        (texts, table({"y": LABELS}), texts),
        (both, None, texts),
    ):
        assert_array_equal(scores(*given), scores(TEXTS, LABELS, TEXTS))


def test_a_column_of_sets_of_labels(table):
    sets = table({"labels": [["a"], ["a", "b"], [], ["b"]]})["labels"]
    assert small(TextClassifier, embedding="hash").fit(TEXTS, sets).classes_.tolist() == ["a", "b"]


def test_a_null_is_refused(table):
    with pytest.raises(EchowellError, match="X has NaN in row 1"):
        small(ESNRegressor).fit(table({"a": [1, None, 3]}), [1, 2, 3])
    with pytest.raises(EchowellError, match=r"labels\[1\] must be"):
        small(SequenceClassifier).fit(VALUES[:3], table({"y": ["a", None, "b"]}))


def test_a_lazy_frame_is_refused():
    with pytest.raises(EchowellError, match=r"LazyFrame.*collect"):
        small(SequenceRegressor).fit(pytest.importorskip("polars").LazyFrame(COLUMNS), VALUES[:, 0])


def test_a_masked_value_is_refused_as_nan_is():
    masked, y = np.ma.masked_equal(VALUES, VALUES[7, 0]), VALUES[:, 1]
    for kind, data, message in [
        (ESNRegressor, [masked, y], "X has NaN in row 7"),
        (ESNRegressor, [VALUES[..., None], masked], r"y\[7\] has NaN in row 0"),
        (SequenceRegressor, [VALUES, list(masked)], "y has NaN in row 7"),
        (SequenceClassifier, [VALUES, np.ma.array(list("ab" * 20), mask=masked.mask[:, 0])], r"labels\[7\]"),
        (TextClassifier, [np.ma.array(TEXTS, mask=[0, 1, 0, 0]), LABELS], r"texts\[1\]"),
        (TextClassifier, [TEXTS, np.ma.array([0, 1, 0, 1], mask=[0, 1, 0, 0])], r"labels\[1\]"),
    ]:
        with pytest.raises(EchowellError, match=message):
            small(kind, **{"embedding": "hash"} if kind is TextClassifier else {}).fit(*data)
    for cases in masked, list(masked):
        with pytest.warns(EchowellWarning, match=r"NaN in sequences\[7\] was filled"):
            small(SequenceRegressor).fit(cases, y)


def test_a_masked_array_with_nothing_masked_is_an_array():
    model = small(ESNRegressor).fit(np.ma.array(VALUES), pd.Series(VALUES[:, 0]))
    assert_array_equal(model.predict(np.ma.array(VALUES, mask=False)), model.predict(VALUES))

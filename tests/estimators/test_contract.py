"""What every estimator promises."""

import errno
import pickle
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from echowell import (
    AnomalyDetector,
    EchowellError,
    ESNClassifier,
    ESNRegressor,
    Forecaster,
    Reservoir,
    SequenceClassifier,
    SequenceRegressor,
    TextClassifier,
    load,
)

RANDOM = np.random.default_rng(0)
LABELS = np.arange(24) % 3
TEXTS = [f"{['red wine', 'green tea', 'black coffee'][label]} {row}" for row, label in enumerate(LABELS)]
SEQUENCES = [RANDOM.normal(2 * label, size=(5 + row, 2)) for row, label in enumerate(LABELS)]
SERIES = np.sin(np.arange(120)[:, None] / [2, 5]) + RANDOM.normal(0, 0.05, (120, 2))


@dataclass
class Case:
    kind: type
    X: Any
    y: Any
    settings: dict = field(default_factory=dict)

    def make(self, **settings):
        return self.kind(**{"reservoir": Reservoir(20), "random_state": 0} | self.settings | settings)

    def fit(self, **settings):
        return self.make(**settings).fit(self.X, self.y)

    def outputs(self, model, X=None):
        method = (
            "forecast" if self.kind is Forecaster else "predict_proba" if is_classifier(model) else "predict"
        )
        method = "anomaly_score" if self.kind is AnomalyDetector else method
        return np.asarray(getattr(model, method)(self.X if X is None else X))

    def changed(self, change):
        """The inputs, with `change` applied to the series, or to the third sequence."""
        if isinstance(self.X, list):
            return [*self.X[:2], change(self.X[2].copy()), *self.X[3:]]
        return change(self.X.copy())


CASES = {
    "text": Case(TextClassifier, TEXTS, LABELS, {"embedding": "hash"}),
    "classifier": Case(SequenceClassifier, SEQUENCES, LABELS),
    "regressor": Case(SequenceRegressor, SEQUENCES, LABELS * 1.5),
    "esn": Case(ESNRegressor, SERIES, np.roll(SERIES[:, 0], 2)),
    "steps": Case(ESNClassifier, SERIES, (SERIES[:, 1] > 0).astype(int)),
    "detector": Case(AnomalyDetector, SERIES, None, {"false_alarm_rate": 0.05}),
    "forecaster": Case(Forecaster, SERIES, None, {"horizon": 3, "mode": "direct", "lags": 4}),
}
every = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def only(*names):
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


numeric = only("classifier", "regressor", "esn", "forecaster")
supervised = only("text", "classifier", "regressor", "esn")


def fingerprint(model):
    """Of all the settings, and all that was learnt."""
    return joblib.hash(pickle.dumps(model)), sorted(vars(model))


@every
def test_clone_keeps_the_settings_and_drops_the_fit(case):
    model = case.fit(ridge=0.5)
    twin = clone(model)
    assert repr(twin) == repr(model) == repr(case.make(ridge=0.5))
    with pytest.raises(NotFittedError):
        case.outputs(twin)
    assert_array_equal(case.outputs(twin.fit(case.X, case.y)), case.outputs(model))


@only("classifier", "regressor", "esn", "forecaster")
def test_clone_keeps_supplied_weights(case):
    recurrent, inputs = np.diag([0.5, -0.3, 0.1]), np.arange(6).reshape(3, 2) / 10
    model = clone(case.make(reservoir=Reservoir.from_weights(recurrent, inputs))).fit(case.X, case.y)
    assert_array_equal(model.reservoir_.recurrent_weights_.toarray(), recurrent)
    assert_array_equal(model.reservoir_.input_weights_, inputs)


@every
def test_nested_settings_reach_the_default_reservoir(case):
    model = case.make(reservoir="auto").set_params(reservoir__units=12, ridge=2.0)
    assert model.get_params()["reservoir__units"] == 12
    model.fit(case.X, case.y)
    assert (model.reservoir_.recurrent_weights_.shape, model.ridge_) == ((12, 12), 2.0)
    assert case.kind().reservoir == "auto"


@every
def test_settings_that_do_not_exist_are_refused(case):
    model = case.make(reservoir="auto")
    for name in "alpha", "reservoir__unit":
        with pytest.raises(ValueError, match="Invalid parameter"):
            model.set_params(**{name: 1})
    assert model.reservoir == "auto"
    for reservoir in "passthrough", [Reservoir(), Reservoir()]:
        with pytest.raises(EchowellError, match="one Reservoir for reservoir__units"):
            case.make(reservoir=reservoir).set_params(reservoir__units=5)


@supervised
def test_grid_search_over_a_pipeline(case):
    pipeline = Pipeline([("copy", FunctionTransformer()), ("esn", case.make(reservoir="auto"))])
    if "direct" in pipeline["esn"].get_params():  # The classes' means would make up for any ridge.
        pipeline.set_params(esn__direct=False)
    grid = {"esn__reservoir__units": [30], "esn__ridge": [1e9, 1e-2]}
    y = np.where(np.arange(len(case.y)) % 6 == 1, 0, case.y) if is_classifier(pipeline) else case.y
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(case.X, y)
    assert is_classifier(search) != is_regressor(search)
    assert search.best_params_ == {"esn__reservoir__units": 30, "esn__ridge": 1e-2}
    assert search.best_score_ > 0.6


@every
def test_the_seed_fixes_the_result(case):
    first, again, other = (case.outputs(case.fit(random_state=seed)) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@every
def test_a_reservoirs_own_seed_wins(case):
    first, second = (case.fit(reservoir=Reservoir(20, random_state=7), random_state=seed) for seed in (1, 2))
    assert_array_equal(first.reservoir_.bias_, second.reservoir_.bias_)
    assert_array_equal(first.reservoir_.input_weights_ > 0, second.reservoir_.input_weights_ > 0)


@every
def test_neither_fit_nor_predict_changes_what_it_is_given(case):
    reservoir = Reservoir(20, noise=0.01)
    given = joblib.hash([case.X, case.y, reservoir])
    model = case.fit(reservoir=reservoir)
    before, first = fingerprint(model), case.outputs(model)
    case.outputs(model, case.X[::-1])
    assert_array_equal(case.outputs(model), first)
    assert fingerprint(model) == before
    assert joblib.hash([case.X, case.y, reservoir]) == given


@every
def test_pandas_in(case):
    X = case.X
    if isinstance(X, list):
        X = pd.Series([each if isinstance(each, str) else pd.DataFrame(each) for each in X], dtype=object)
    # An index that does not count from 0, as after a split.
    X = (X if isinstance(X, pd.Series) else pd.DataFrame(X)).set_axis(range(500, 500 + len(X)))
    model = case.make().fit(X, None if case.y is None else pd.Series(case.y, X.index))
    assert_allclose(case.outputs(model, X), case.outputs(case.fit()), atol=1e-6)


@numeric
def test_named_columns_are_matched_by_name(case, tmp_path):
    def named(*columns):
        if isinstance(case.X, list):
            return [pd.DataFrame(each, columns=list(columns)) for each in case.X]
        return pd.DataFrame(case.X, columns=list(columns))

    case.make().fit(named("a", "b"), case.y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert_allclose(case.outputs(model, named("a", "b")), case.outputs(model))
    frames = named("a", "b")
    shuffled = [
        each.assign(note="x")[["b", "note", "a"]]
        for each in (frames if isinstance(frames, list) else [frames])
    ]
    assert_allclose(
        case.outputs(model, shuffled if isinstance(frames, list) else shuffled[0]), case.outputs(model)
    )
    with pytest.raises(EchowellError, match=r"'b'.*'c'"):
        case.outputs(model, named("a", "c"))


@every
def test_not_fitted(case, tmp_path):
    model = case.make()
    assert not hasattr(model, "reservoir_")
    for call in lambda: case.outputs(model), lambda: model.save(tmp_path / "model"):
        with pytest.raises(NotFittedError, match="call fit first"):
            call()
    assert not list(tmp_path.iterdir())


@every
@pytest.mark.parametrize(
    "reservoir",
    [Reservoir(20, leak_rate=0.5), [Reservoir(10), Reservoir(8, activation="relu")], "passthrough"],
    ids=["one", "deep", "none"],
)
def test_saving_and_pickling_keep_everything(case, reservoir, tmp_path):
    model = case.fit(reservoir=reservoir, random_state=None)
    model.save(tmp_path / "model.esn")
    for twin in load(tmp_path / "model.esn"), pickle.loads(pickle.dumps(model)):
        assert repr(twin) == repr(model)
        assert (repr(twin.reservoir_), twin.ridge_) == (repr(model.reservoir_), model.ridge_)
        assert_array_equal(case.outputs(twin), case.outputs(model))


@only("text", "classifier")
@pytest.mark.parametrize(
    "names",
    [["b", "10", "é\n😀"], [7, -1, 0], [2.5, 0.1, 1e300], [True, False, False], [2**63 + 1, 2**63 + 2, -1]],
    ids=["strings", "integers", "floats", "booleans", "large"],
)
def test_labels_come_back_as_given(case, names, tmp_path):
    labels = [names[label] for label in LABELS]
    case.make().fit(case.X, labels).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert repr(model.predict(case.X).tolist()) == repr(labels)
    assert model.classes_.tolist() == sorted(set(names))
    assert model.score(case.X, labels) == 1


@only("text", "classifier")
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS[1:], "23 labels for 24 rows: give one"),
        (["a"] * 24, "only one class, 'a': give examples"),
        ([0, 1, np.nan] * 8, r"labels\[2\] must be one string, finite number or boolean"),
        (["a", None] * 12, r"labels\[1\] must be one string"),
        (["a", 1] * 12, "must be of the same kind as .a.; got 1"),
        (dict(enumerate(LABELS)), "labels must be a list"),
        (np.array(1), "labels must be a list"),
    ],
)
def test_bad_labels(case, labels, message):
    with pytest.raises(EchowellError, match=message):
        case.make().fit(case.X, labels)


def put(value):
    def change(series):
        series[3, 1] = value
        return series

    return change


@numeric
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (put(np.nan), "has NaN in row 3: fill it in or remove it"),
        (put(-np.inf), "has infinity in row 3: fill it in or remove it"),
        (lambda series: series[:0], "is empty: give it at least one step"),
    ],
    ids=["nan", "infinity", "empty"],
)
def test_bad_values_are_named_and_spoil_nothing(case, change, message):
    if isinstance(case.X, list) and "NaN" in message:  # A sequence's gaps are filled.
        change, message = lambda series: series * np.nan, "has no values, only NaN"
    if case.kind is Forecaster and "NaN" in message:
        pytest.skip("a forecaster fills in missing values")
    model, bad = case.fit(), case.changed(change)
    before, expected = fingerprint(model), case.outputs(model)
    for call in lambda: model.fit(bad, case.y), lambda: case.outputs(model, bad):
        with pytest.raises(EchowellError, match=rf"^(sequences\[2\]|X|series|history) {message}"):
            call()
    assert fingerprint(model) == before
    assert_array_equal(case.outputs(model), expected)
    assert_array_equal(case.outputs(model.fit(case.X, case.y)), expected)


@numeric
def test_a_wrong_channel_count_is_named(case):
    message = r"^(sequences\[2\]|X|history) has 3 channels where 2 are expected: pass it as \(time, 2\)"
    with pytest.raises(EchowellError, match=message):
        case.outputs(case.fit(), case.changed(lambda series: series[:, [0, 1, 1]]))


@every
@pytest.mark.parametrize("name", ["ridge", "random_state", "reservoir__units", "reservoir__spectral_radius"])
def test_a_tuple_for_a_number_is_named_and_the_old_fit_stays(case, name):
    model = case.fit()
    expected = case.outputs(model)
    with pytest.raises(EchowellError, match=rf"{name.split('__')[-1]} must be a .*number.*; got \(1, 2\)"):
        model.set_params(**{name: (1, 2)}).fit(case.X, case.y)
    assert_array_equal(case.outputs(model), expected)


@every
def test_a_failed_save_leaves_the_old_file(case, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path, model = tmp_path / "model.esn", case.fit()
    model.save(path, notes={"age": "old"})
    old = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", disk_full)
        with pytest.raises(OSError, match=r"No space.*model\.esn"):
            model.save(path)
    assert [(each, each.read_bytes()) for each in tmp_path.iterdir()] == [(path, old)]
    model.save(path)
    assert_array_equal(case.outputs(load(path)), case.outputs(model))


@every
def test_a_truncated_file_is_named(case, tmp_path):
    path = tmp_path / "model.esn"
    case.fit().save(path)
    whole = path.read_bytes()
    for size in 0, 4, 100, len(whole) - 1:
        path.write_bytes(whole[:size])
        with pytest.raises(EchowellError, match=r"model\.esn: it is cut short.*Copy it again"):
            load(path)


@every
def test_two_like_fits_save_the_same_bytes(case, tmp_path):
    for name in "ab":
        case.fit().save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@every
def test_describe_gives_what_was_chosen(case):
    model = case.fit()
    facts = model.describe()
    assert (facts["estimator"], facts["ridge"], facts["units"]) == (case.kind.__name__, model.ridge_, 20)

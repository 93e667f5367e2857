"""scikit-learn's own checks, weights, and values at the ends of a float's range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from echowell import (
    AnomalyDetector,
    EchowellError,
    ESNClassifier,
    ESNRegressor,
    Reservoir,
    SequenceClassifier,
    SequenceRegressor,
)

WORDING = "it is refused, in our own words rather than scikit-learn's"
ANY_LENGTH = "a table's columns are steps, and a sequence may have any length"
ORDER = "rows are steps in time, so each prediction depends on the rows before it"
LEFT_OUT = (
    "the ridge and the calibration come from leave-one-out, where a repeated row would predict its copy"
)
REFUSALS = dict.fromkeys(
    ["check_complex_data", "check_dtype_object", "check_estimators_empty_data_messages"], WORDING
)
SUPERVISED = REFUSALS | dict.fromkeys(["check_fit2d_predict1d", "check_requires_y_none"], WORDING)
SEQUENCES = SUPERVISED | {
    "check_n_features_in_after_fitting": ANY_LENGTH,
    "check_transformer_general": ANY_LENGTH,
    "check_sample_weight_equivalence_on_dense_data": LEFT_OUT,
    "check_sample_weight_equivalence_on_sparse_data": LEFT_OUT,
}
STEPS = {
    "check_n_features_in_after_fitting": WORDING,
    "check_methods_sample_order_invariance": ORDER,
    "check_methods_subset_invariance": ORDER,
    "check_fit1d": "a 1-D array is a series of one channel",
}
LABELS = {
    "check_classifiers_regression_target": "labels such as 2.5 are allowed",
    "check_supervised_y_2d": "a table of one column of labels is taken without a warning",
}
TOO_FEW_STEPS = dict.fromkeys(
    """check_estimators_overwrite_params check_dont_overwrite_parameters check_estimators_fit_returns_self
    check_readonly_memmap_input check_estimators_dtypes check_f_contiguous_array_estimator check_fit2d_1sample
    check_fit2d_1feature check_estimators_pickle check_dict_unchanged check_fit2d_predict1d""".split(),  # noqa: SIM905
    "these fit on about 20 steps, which are too few to say what is normal",
)
EXPECTED_FAILURES = {
    ESNRegressor: SUPERVISED | STEPS,
    SequenceClassifier: SEQUENCES | LABELS | {"check_classifiers_train": ANY_LENGTH},
    SequenceRegressor: SEQUENCES,
    ESNClassifier: SUPERVISED | STEPS | LABELS,
    AnomalyDetector: REFUSALS | STEPS | TOO_FEW_STEPS,
    Reservoir: REFUSALS,
}
CASES = np.random.default_rng(0).normal(size=(40, 12))
SERIES = CASES.ravel()


def small(kind, **settings):
    return kind(reservoir=Reservoir(20, dtype="float64"), random_state=0, **settings)


@pytest.mark.filterwarnings("ignore::echowell.EchowellWarning")
@parametrize_with_checks(
    [Reservoir(20, random_state=0) if kind is Reservoir else small(kind) for kind in EXPECTED_FAILURES],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES[type(estimator)],
)
@pytest.mark.slow
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("kind", "method"), [(SequenceRegressor, "predict"), (SequenceClassifier, "decision_function")]
)
def test_with_a_given_ridge_a_weight_is_a_number_of_repeats(kind, method):
    weights, y = np.arange(40) % 4, CASES[:, 0] > 0
    cases = [case[: 6 + 2 * weight] * (1 + weight) for case, weight in zip(CASES, weights, strict=True)]
    rows = np.repeat(np.arange(40), weights)
    weighted = small(kind, ridge=0.1).fit(cases, y, weights)
    repeated = small(kind, ridge=0.1).fit([cases[row] for row in rows], y[rows])
    assert_allclose(getattr(weighted, method)(cases), getattr(repeated, method)(cases), atol=1e-7)


def test_a_score_weighs_the_steps_after_the_washout():
    y, weights = np.roll(SERIES, 9), np.arange(len(SERIES)) % 3
    model = small(ESNRegressor, washout=5).fit(SERIES, y)
    expected = r2_score(y[5:], model.predict(SERIES)[5:], sample_weight=weights[5:])
    assert model.score(SERIES, y, sample_weight=weights) == pytest.approx(expected)
    assert model.score([SERIES] * 2, [y] * 2, [weights] * 2) == pytest.approx(expected)


def test_tiny_values_are_learnt_as_any_others():
    y, usual, tiny = np.roll(SERIES, 9), small(ESNRegressor), small(ESNRegressor)
    score = tiny.fit(1e-170 * SERIES, 1e-170 * y).score(1e-170 * SERIES, 1e-170 * y)
    assert score == pytest.approx(usual.fit(SERIES, y).score(SERIES, y))
    usual, tiny = (
        small(SequenceRegressor).fit(scale * CASES, CASES[:, -1]).predict(scale * CASES)
        for scale in (1, 1e-170)
    )
    assert_allclose(tiny, usual, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "standardize", "inputs", "outputs"),
    [
        *(
            (kind, True, *scales)
            for kind in (ESNRegressor, SequenceRegressor)
            for scales in [(1e200, 1), (1, 1e200)]
        ),
        *((ESNRegressor, False, *scales) for scales in [(1e200, 1), (1, 1e200), (1e-170, 1), (1, 1e-170)]),
        (SequenceRegressor, True, 1, 1e-170),
        (SequenceRegressor, False, 1e-170, 1),
    ],
)
def test_other_extremes_are_refused(kind, standardize, inputs, outputs):
    with pytest.raises(EchowellError, match=r"too (large.*scale them down|small.*scale them up)"):
        small(kind, standardize=standardize).fit(inputs * CASES, outputs * CASES[:, 0])

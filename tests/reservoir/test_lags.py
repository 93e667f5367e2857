import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

from echowell import EchowellError, nvar_features


def test_by_hand():
    assert nvar_features([2, 3, 5]).tolist() == [[2, 2, 4, 4, 4], [2, 3, 4, 6, 9], [3, 5, 9, 15, 25]]


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_against_scikit_learn(degree):
    series = np.random.default_rng(0).normal(size=(20, 2))
    lagged = np.hstack([series[:-6], series[3:-3], series[6:]])
    expected = PolynomialFeatures(degree, include_bias=False).fit_transform(lagged)
    np.testing.assert_allclose(nvar_features(series, lags=3, degree=degree, stride=3)[6:], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lags": 0}, "lags must be a whole number"),
        ({"lags": 50, "degree": 4}, "lower degree or lags"),
        ({"series": [1, np.nan]}, "series has NaN in row 1"),
        ({"series": [1, 1e200]}, "overflow in row 1: scale"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(EchowellError, match=message):
        nvar_features(**{"series": [1, 2]} | arguments)


@pytest.mark.parametrize(
    "settings", [{"lags": 10**12}, {"lags": 10**6}, {"lags": 10**6, "degree": 1}, {"degree": 10**12}], ids=str
)
def test_a_huge_setting_is_refused(settings):
    with pytest.raises(EchowellError, match=r"lags|degree"):
        nvar_features(np.zeros(10**6), **settings)

import numpy as np
import pytest

from echowell import EchowellWarning, Forecaster

GROWING = 1.05 ** np.arange(100)
GAPPY = np.where(np.arange(100) == 50, np.nan, GROWING)


def linear(horizon):
    return Forecaster(horizon, reservoir="passthrough", lags=2, detrend=False, square_root=False)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linear(500).fit(GROWING).forecast(), "tried to leave"),
        (lambda: linear(500).fit(GROWING).backtest(1.05 ** np.arange(600)), "tried to leave"),
        (lambda: linear(1).fit(GAPPY), "taken as unknown"),
    ],
)
def test_a_warning_points_at_the_callers_line_from_any_depth(call, message):
    with pytest.warns(EchowellWarning, match=message) as caught:
        call()
    assert {(each.filename, each.lineno) for each in caught} == {(__file__, call.__code__.co_firstlineno)}

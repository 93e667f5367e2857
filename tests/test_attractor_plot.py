import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

from echowell import EchowellError
from echowell.plots import attractor


def test_the_forecast_is_drawn_beside_the_series():
    series = np.arange(30.0).reshape(10, 3)
    left, right = attractor(series, series[:4] + 1, axes=Figure().subplots(1, 2))
    assert_array_equal(left.lines[0].get_xydata(), series[:, [0, 2]])
    assert_array_equal(right.lines[0].get_xydata(), series[:4, [0, 2]] + 1)


def test_one_channel_is_drawn_against_its_value_a_quarter_of_a_cycle_before():
    wave = np.sin(np.arange(410) * np.pi / 20 + 0.1)
    left, _ = attractor(wave, wave, axes=Figure().subplots(1, 2))
    assert np.ptp(np.hypot(*left.lines[0].get_data())) < 0.2


@pytest.mark.parametrize("count", [1, 3])
def test_any_other_number_of_axes_than_two_is_refused(count):
    with pytest.raises(EchowellError, match=r"axes must be a pair, such as figure.subplots\(1, 2\)"):
        attractor(np.arange(9.0), np.arange(9.0), axes=Figure().subplots(1, count))

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError

from echowell import EchowellError, Reservoir

GOOD = np.random.default_rng(0).normal(size=(3, 6, 2))


def spoilt(value):
    cases = GOOD.copy()
    cases[1, 4, 0] = value
    return cases


@pytest.fixture
def reservoir():
    """A fitted reservoir, which must run as before when the test is over."""
    reservoir = Reservoir(10, random_state=0).fit(GOOD)
    settings, before = reservoir.get_params(), reservoir.run(GOOD)
    yield reservoir
    assert_array_equal(reservoir.set_params(**settings).run(GOOD), before)


@pytest.mark.parametrize("method", ["fit", "run"])
@pytest.mark.parametrize(
    ("sequences", "message"),
    [
        (spoilt(np.nan), r"sequences\[1\] has NaN in row 4: fill it in"),
        (list(spoilt(-np.inf)), r"sequences\[1\] has infinity in row 4: fill it in"),
        ([GOOD[0], GOOD[0, :0]], r"sequences\[1\] is empty: give it at least one step"),
        ([], "sequences is empty: pass at least one"),
        ([GOOD[0], np.ones((6, 3))], r"sequences\[1\] has 3 channels where 2 are expected: pass it as"),
        (np.ones(6), r"for one sequence, pass \[sequence\]"),
        (GOOD[None], r"sequences\[0\] must be \(time, channels\)"),
        ([[[1, 2], [3]]], r"sequences\[0\] must be an array of real numbers"),
        ([GOOD[0] * 1j], r"sequences\[0\] must be an array of real numbers"),
        ("text", "sequences must be a list"),
        (None, "sequences must be a list"),
        (np.array(1.0), "sequences must be a list"),
    ],
)
def test_bad_sequences(reservoir, method, sequences, message):
    reservoir.random_state = 1
    with pytest.raises(EchowellError, match=message):
        getattr(reservoir, method)(sequences)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sequences": GOOD[:, :, 0]}, "has 1 channels where 2 are expected"),
        ({"pooling": "average"}, "pooling must be one of 'last', 'mean'.*got 'average'"),
        ({"pooling": "last", "steps": [0]}, "pooling or steps, not both"),
        ({"steps": [6]}, "steps must be within sequence 0, which has 6 steps"),
        ({"steps": [-7]}, "steps must be within"),
        ({"steps": [0.5]}, "steps must be a list of whole numbers"),
        ({"steps": [[0], [1, 2]]}, "steps must be a list of whole numbers"),
        ({"state": np.ones(9)}, r"state must have shape \(3, 10\) or \(10,\)"),
        ({"state": np.full(10, np.nan)}, "state has NaN"),
    ],
)
def test_bad_arguments(reservoir, arguments, message):
    with pytest.raises(EchowellError, match=message):
        reservoir.run(**{"sequences": GOOD} | arguments)


@pytest.mark.parametrize(
    "name",
    [
        *("units", "connections", "density", "spectral_radius", "leak_rate", "input_scaling"),
        *("bias_scaling", "noise", "plasticity", "topology", "activation", "dtype", "random_state"),
        *("timescale", "bulk_radius", "period_range", "oscillators"),
    ],
)
@pytest.mark.parametrize("value", [(0.5, 0.5, -1), -1, np.nan, np.inf, "0.5", True], ids=repr)
def test_a_bad_setting_is_named_with_its_value(reservoir, name, value):
    """Whether or not the topology has a use for it."""
    with pytest.raises(EchowellError, match=f"{name} must be .*; got") as error:
        reservoir.set_params(**{"random_state": 1, name: value}).fit(GOOD)
    assert str(error.value).endswith(repr(value))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"spectral_radius": (0.9,)}, r"spectral_radius must be a single number.*got \(0.9,\)"),
        ({"leak_rate": (0.5,)}, "leak_rate must be a number .* or one for each of the 10 units"),
        ({"leak_rate": 0}, "leak_rate must be a number above 0 and at most 1"),
        ({"connections": 11}, "connections must be .* at most 10"),
        ({"connections": 2, "density": 0.1}, "connections or density, not both"),
        ({"topology": "oscillator", "oscillators": 6}, "oscillators .* 12 units"),
        ({"topology": "oscillator", "units": 1}, "oscillators .* 2 units"),
        ({"plasticity": 0.2, "activation": "relu"}, "for plasticity, must be one of 'tanh'"),
        ({"bias": 0.5}, "for a scale, set bias_scaling"),
        ({"input_weights": np.ones((10, 3))}, r"input_weights must have shape \(10, 2\)"),
        ({"recurrent_weights": np.ones((10, 9))}, r"recurrent_weights must have shape \(10, 10\)"),
        ({"recurrent_weights": csr_array(np.diag([1] * 9 + [np.nan]))}, "recurrent_weights has NaN in row 9"),
        ({"input_scaling": 1e60, "dtype": "float32"}, "too large for float32"),
    ],
)
def test_settings_that_do_not_go_together(reservoir, settings, message):
    with pytest.raises(EchowellError, match=message):
        reservoir.set_params(**settings).fit(GOOD)


def test_nothing_works_before_fit():
    with pytest.raises(NotFittedError):
        Reservoir().run(GOOD)
    for name in "recurrent_weights_", "input_weights_", "bias_", "leak_rate_":
        with pytest.raises(NotFittedError):
            getattr(Reservoir(), name)

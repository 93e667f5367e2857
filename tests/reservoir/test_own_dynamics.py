import pickle
from types import FunctionType

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import (
    AnomalyDetector,
    EchowellError,
    ESNClassifier,
    ESNRegressor,
    Reservoir,
    SequenceClassifier,
    diagnostics,
)
from echowell.core.fingerprint import fingerprint

NOISE = np.random.default_rng(0).uniform(-1, 1, 400)


def shift(state, inputs):
    state[1:], state[0] = state[:-1].copy(), inputs.sum()  # In place, which must do no harm.
    return state


def delay_line(units=5):
    return Reservoir.from_function(shift, units)


def test_the_function_gives_the_states():
    inputs = np.arange(12.0).reshape(4, 3)
    assert_array_equal(delay_line(2).fit([inputs]).run([inputs])[0], [[3, 0], [12, 3], [21, 12], [30, 21]])


def test_a_regressor_reads_it_whole_streamed_and_pickled():
    delayed = np.roll(NOISE, 4)
    model = ESNRegressor(reservoir=delay_line()).fit(NOISE, delayed)
    assert_allclose(model.predict(NOISE)[4:], delayed[4:], atol=1e-5)
    stream = pickle.loads(pickle.dumps(model)).stream()
    assert_allclose(
        np.ravel([stream.predict([value]) for value in NOISE[:10]]), model.predict(NOISE[:10]), atol=1e-9
    )


def test_the_other_estimators_of_series_take_it():
    labels, cases = np.roll(NOISE, 3) > 0, list(NOISE.reshape(80, 5))
    assert ESNClassifier(reservoir=delay_line()).fit(NOISE, labels).score(NOISE, labels) > 0.8
    firsts = [case[0] > 0 for case in cases]
    classifier = SequenceClassifier(reservoir=delay_line(), pooling="last", differences=False)
    assert classifier.fit(cases, firsts).score(cases, firsts) > 0.9
    wave = np.sin(np.arange(400) / 3) + NOISE / 100
    scores = AnomalyDetector(reservoir=delay_line()).fit(wave).anomaly_score(wave + (np.arange(400) == 200))
    assert 200 <= scores.argmax() < 210


def test_in_a_stack_it_reads_the_layer_below():
    model = ESNRegressor(reservoir=[Reservoir(3), delay_line(2)], random_state=0).fit(NOISE, NOISE)
    states = model.states(NOISE)
    assert_allclose(states[:, 3], states[:, :3].sum(axis=1))


def test_the_diagnostics_measure_it():
    assert diagnostics.memory_capacity(delay_line(), 8, 500).total == pytest.approx(4, abs=0.05)
    assert diagnostics.echo_state_check(delay_line(), NOISE).forgotten_after == 5
    halving = Reservoir.from_function(lambda state, inputs: state / 2 + inputs, 1)
    assert_allclose(diagnostics.lyapunov_spectrum(halving, NOISE), np.log([0.5]), rtol=1e-6)


def test_it_cannot_be_saved(tmp_path):
    with pytest.raises(EchowellError, match=r"cannot save the function shift: .* holds no code"):
        ESNRegressor(reservoir=delay_line()).fit(NOISE, NOISE).save(tmp_path / "own.esn")


def test_a_checkpoint_knows_a_function_by_its_name_and_closures_apart():
    def fading(rate):
        return lambda state, inputs: rate * state + inputs

    def digest(step):
        return fingerprint(Reservoir.from_function(step, 1))

    in_another_process = FunctionType(shift.__code__, globals())
    assert digest(shift) == digest(in_another_process)
    fast, slow = fading(0.1), fading(0.9)
    assert digest(fast) != digest(slow)


def test_mistakes_are_refused():
    class Device(Reservoir):
        def run(self, sequences):
            return sequences

    with pytest.raises(EchowellError, match="from_function"):
        ESNRegressor(reservoir=Device()).fit(NOISE, NOISE)
    with pytest.raises(EchowellError, match=r"a state of shape \(3,\); got \(1,\)"):
        ESNRegressor(reservoir=Reservoir.from_function(lambda _, inputs: inputs, 3)).fit(NOISE, NOISE)
    with pytest.raises(EchowellError, match="step must be a function"):
        Reservoir.from_function(3, 3)

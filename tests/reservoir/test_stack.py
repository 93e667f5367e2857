import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from echowell import EchowellError, ESNRegressor, Reservoir, engine
from echowell.core.settings import draw_stack
from echowell.engine import Batch, Request

SEQUENCES = [np.random.default_rng(length).normal(size=(length, 2)) for length in (9, 1, 30)]
BATCH = Batch.of(SEQUENCES)


def fitted_reservoirs(stack):
    reservoirs = [Reservoir._with_network(layer.settings, layer.network) for layer in stack.layers]
    return reservoirs if reservoirs[1:] else reservoirs[0]


def states(stack, batch=BATCH):
    return engine.run(stack.network, batch, Request(keep=np.ones(batch.steps, bool))).kept


@pytest.mark.parametrize("first_dtype", ["float64", "float32"])
def test_a_stack_equals_its_layers_run_one_after_another(first_dtype):
    layers = [
        Reservoir(15, leak_rate=0.3, dtype=first_dtype),
        Reservoir(7, activation="relu", bias_scaling=1),
        Reservoir(4, topology="cycle", plasticity=0.2),
    ]
    stack, below, expected = draw_stack(layers, BATCH, seed=0), SEQUENCES, []
    for layer in fitted_reservoirs(stack):
        weights = layer.recurrent_weights_.astype(float), layer.input_weights_, layer.bias_, layer.leak_rate_
        below = Reservoir.from_weights(*weights, activation=layer.activation).run(below)
        expected.append(np.concatenate(below))
    assert_allclose(states(stack), np.hstack(expected), rtol=0, atol=1e-12)
    assert set(np.count_nonzero(stack.layers[1].network.input_weights, axis=1)) == {10}


def test_the_seed_reaches_each_layer_that_has_none_and_the_templates_stay_unfitted():
    shared, own = Reservoir(6), Reservoir(6, random_state=5)

    def weights(seed):
        layers = fitted_reservoirs(draw_stack([shared, shared, own], BATCH, seed))
        return np.array([layer.recurrent_weights_.toarray() for layer in layers])

    assert_array_equal(weights(0), weights(0))
    assert (weights(0) != weights(1)).any(axis=(1, 2)).tolist() == [True, True, False]
    assert (weights(0)[0] != weights(0)[1]).any()
    assert vars(shared) == vars(Reservoir(6))


def test_defaults_fill_only_what_is_auto():
    (layer,) = draw_stack(Reservoir(leak_rate=0.2), BATCH, 0, units=8, leak_rate=0.7).layers
    assert layer.network.leak.tolist() == [0.2] * 8


def test_a_reversed_batch_is_the_backward_half_of_a_bidirectional_reservoir():
    stack = draw_stack(Reservoir(6), BATCH, 0)
    backwards = fitted_reservoirs(stack).run([sequence[::-1] for sequence in SEQUENCES])
    assert_array_equal(states(stack, BATCH.reversed()), np.concatenate(backwards))


def test_passthrough_copies_the_input():
    assert_array_equal(states(draw_stack("passthrough", BATCH, 0)), BATCH.values)


def test_each_layer_has_its_own_noise():
    assert draw_stack(Reservoir(2), BATCH, 0).noise(salt=0) is None
    noise = draw_stack([Reservoir(2), Reservoir(1, noise=0.1)], BATCH, 0).noise(salt=0)
    assert noise.scale.tolist() == [0, 0, 0.1]


@pytest.mark.parametrize("setting", [[], 100, "deep", [Reservoir(), "passthrough"]])
def test_anything_else_is_refused(setting):
    with pytest.raises(EchowellError, match=r"reservoir must be .* a Reservoir or a list"):
        draw_stack(setting, BATCH, 0)


def test_the_layers_of_a_stack_are_random_unless_they_say_otherwise():
    noise = np.random.default_rng(0).normal(size=300)
    model = ESNRegressor(reservoir=[Reservoir(70), Reservoir(70, topology="runs")]).fit(noise, noise)
    assert [layer.topology for layer in model.reservoir_] == ["random", "runs"]

"""What must hold for any data and settings, on seeded samples of them."""

import warnings
from dataclasses import astuple
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from echowell import (
    EchowellWarning,
    ESNRegressor,
    Forecaster,
    Reservoir,
    SequenceClassifier,
    SequenceRegressor,
    TextClassifier,
    engine,
    load,
    merge,
)
from echowell.core.settings import draw_stack
from echowell.engine import POOLINGS, Batch, Request, reference
from echowell.readout.accumulators import GramAccumulator, QRAccumulator
from echowell.reservoir.drawing import TOPOLOGIES, WINDOWS

SEEDS = st.integers(0, 2**32 - 1)
POOLING = st.lists(st.sampled_from(list(POOLINGS)), min_size=1, max_size=3, unique=True)
RESERVOIR = st.builds(
    Reservoir,
    units=st.integers(4, 24),
    topology=st.sampled_from([name for name in TOPOLOGIES if name not in WINDOWS]),
    activation=st.sampled_from(engine.ACTIVATIONS),
    spectral_radius=st.sampled_from([0, 0.6]),
    leak_rate=st.sampled_from([0.2, 1]),
    bias_scaling=st.just(0.5),
    noise=st.sampled_from([0, 0.01]),
)
STACK = st.lists(RESERVOIR, min_size=1, max_size=3) | st.just("passthrough")
LABELS = st.sampled_from([("a", "é\0", ""), (0, 1, 2**70), (0.5, -1.0, 2.0), (True, False, True)])


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None)


def pieces(data, rows):
    cuts = data.draw(st.lists(st.integers(1, rows - 1), min_size=1, max_size=4, unique=True))
    return np.split(np.arange(rows), sorted(cuts))


@examples(50)
@given(
    STACK, st.lists(st.integers(1, 30), min_size=1, max_size=20), st.sampled_from([1, 3, 70]), POOLING, SEEDS
)
def test_the_engine_equals_the_reference(reservoir, lengths, channels, pooling, seed):
    rng = np.random.default_rng(seed)
    batch = Batch.of([rng.normal(size=(length, channels)) / channels for length in lengths])
    stack = draw_stack(reservoir, batch, seed)
    units = stack.network.units
    request = Request(
        tuple(pooling),
        keep=rng.random(batch.steps) < 0.5,
        readout=rng.normal(size=(units, 2)) if seed % 2 else None,
        state=rng.uniform(-1, 1, (len(batch), units)),
        noise=stack.noise(0),
    )
    results = (astuple(each.run(stack.network, batch, request)) for each in (engine, reference))
    for ours, expected in zip(*results, strict=True):
        assert_allclose(ours, expected, 1e-10, 1e-11)


@examples(20)
@given(RESERVOIR, SEEDS, st.data())
def test_a_series_in_pieces_gives_the_states_of_the_whole(reservoir, seed, data):
    series, state, states = np.random.default_rng(seed).normal(size=(1, 40, 2)), None, []
    reservoir.set_params(noise=0, random_state=seed).fit(series)
    for steps in pieces(data, 40):
        piece, state = reservoir.run(series[:, steps], state=state, return_state=True)
        states.append(piece)
    assert_allclose(np.hstack(states), reservoir.run(series), 1e-10, 1e-11)


@examples(30)
@given(st.sampled_from([GramAccumulator, QRAccumulator]), st.integers(1, 40), SEEDS, st.data())
def test_statistics_of_any_split_give_the_readout_of_the_whole(kind, width, seed, data):
    rng = np.random.default_rng(seed)
    features, targets, weights = (
        rng.normal(9, size=(30, width)),
        rng.normal(size=(30, 2)),
        rng.integers(3, size=30),
    )
    parts = [
        kind.empty(width, 2, intercept=True).add(features[rows], targets[rows], weights[rows])
        for rows in pieces(data, 30)
    ]
    centred = features - np.average(features, 0, weights)
    expected = np.linalg.solve(centred.T * weights @ centred + np.eye(width), centred.T * weights @ targets)
    assert_allclose(reduce(kind.merged, parts).solve(1.0).weights, expected, atol=1e-9)


@examples(10)
@given(seed=SEEDS, data=st.data())
@pytest.mark.slow
def test_models_of_any_split_give_the_model_of_the_whole(fixed, corpus, assert_same, seed, data):
    # Drawn with replacement, so that shards share texts and may disagree on their labels.
    rng, texts = np.random.default_rng(seed), corpus(50, seed=seed)[0]
    columns = rng.choice(texts, 60), rng.choice(list("aaabbc"), 60), rng.uniform(0.5, 2, 60)
    shards = [[column[rows] for column in columns] for rows in pieces(data, 60)]
    expected = fixed().fit(*columns)
    assert_same(merge(fixed(updatable=True).fit(*shard) for shard in shards), expected)
    assert_same(reduce(lambda model, shard: model.partial_fit(*shard), shards, fixed()), expected)


def texts_case(draw, rng):
    texts, labels = draw(st.lists(st.text(max_size=12), min_size=6, max_size=6)), draw(LABELS) * 2
    chosen = {"pooling": draw(POOLING), "ridge": draw(st.sampled_from(["auto", 0]))}
    flags = {name: draw(st.booleans()) for name in ("ngrams", "updatable", "bidirectional")}
    labels = [{label} for label in labels] if draw(st.booleans()) else labels
    model = TextClassifier(embedding="hash", **chosen, **flags)
    return model, (texts, labels), lambda model: (model.predict_proba(texts), model.classes_)


def sequences_case(draw, rng):
    cases = [rng.normal(size=(rng.integers(3, 9), 2)).astype("f4") for _ in range(6)]
    kind, answers = draw(
        st.tuples(st.just(SequenceClassifier), LABELS) | st.just((SequenceRegressor, (1, 2, 4)))
    )
    flags = {name: draw(st.booleans()) for name in ("differences", "bidirectional", "standardize")}
    return kind(pooling=draw(POOLING), **flags), (cases, answers * 2), lambda model: [model.predict(cases)]


def steps_case(draw, rng):
    inputs, outputs = rng.normal(size=(40, 2)), rng.integers(9, size=draw(st.sampled_from([40, (40, 2)])))
    flags = {name: draw(st.booleans()) for name in ("feedback", "standardize", "updatable")}
    model = ESNRegressor(ridge=draw(st.sampled_from(["auto", 0, 1])), **flags)
    return model, (inputs, outputs), lambda model: [model.predict(inputs)]


def forecast_case(draw, rng):
    dates, count = pd.date_range("2024-01-01", periods=30), draw(st.integers(1, 2))
    dress = draw(st.sampled_from([np.array, lambda values: pd.DataFrame(values, dates)]))
    shape = draw(st.sampled_from([30, (30, 2)]))
    series = [dress(rng.exponential(size=shape)) for _ in range(count)]
    inputs = [rng.normal(size=(32, 1)) for _ in series] if draw(st.booleans()) else None
    flags = {name: draw(st.booleans()) for name in ("detrend", "shared", "square_root")}
    mode = draw(st.sampled_from(["direct", "closed_loop"]))
    model = Forecaster(2, mode=mode, lags=2, jitter=0, ridge=1, **flags)
    return model, (series, inputs), lambda model: [*model.forecast(), *model.forecast_interval()[0]]


@pytest.mark.parametrize("case", [texts_case, sequences_case, steps_case, forecast_case])
@examples(12)
@given(reservoir=STACK, seed=SEEDS, data=st.data())
@pytest.mark.slow
def test_a_loaded_model_predicts_exactly_as_the_saved_one(tmp_path_factory, case, reservoir, seed, data):
    model, training, results = case(data.draw, np.random.default_rng(seed))
    path = tmp_path_factory.getbasetemp() / "saved.esn"
    with warnings.catch_warnings(action="ignore", category=EchowellWarning):
        model.set_params(reservoir=reservoir, random_state=seed).fit(*training).save(path)
        for loaded, expected in zip(results(load(path)), results(model), strict=True):
            assert_array_equal(loaded, expected, strict=True)

"""Long sequences, cut into pieces that run side by side."""

from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from echowell import Reservoir, engine
from echowell.engine import Batch, Network, Noise, Request
from echowell.engine.cpu import driver
from echowell.engine.cpu.groups import run_uncut
from echowell.engine.poolings import IN_RECURRENCE
from echowell.errors import EchowellError
from echowell.runtime import threads

STEPS = 20_000


@pytest.fixture(autouse=True)
def mended(monkeypatch):
    """The pieces that were run again; or None if nothing was cut."""
    monkeypatch.setattr(driver, "SMALLEST_CUT", 0)
    monkeypatch.setattr(threads, "available", lambda: 2)
    cuts, pieces, mend, part = [], [], driver._mend, Batch.part
    monkeypatch.setattr(driver, "_mend", lambda *arguments: cuts.append(mend(*arguments)))
    monkeypatch.setattr(Batch, "part", lambda self, *ends: pieces.append(ends[0]) or part(self, *ends))
    return lambda: pieces if cuts else None


def drawn(dtype="float64", **settings):
    return Reservoir(40, dtype=dtype, random_state=0, **settings)._draw(1)._network


def series(lengths=(STEPS,)):
    return Batch.of_lengths(np.random.default_rng(0).uniform(-1, 1, (sum(lengths), 1)), lengths)


def assert_as_uncut(network, batch, tolerance, **asked):
    rng = np.random.default_rng(1)
    state = rng.uniform(-1, 1, (len(batch), network.units))
    request = Request(IN_RECURRENCE, keep=rng.random(batch.steps) < 0.5, state=state, **asked)
    cut, whole = engine.run(network, batch, request), run_uncut(network, batch, request)
    for ours, expected in zip(astuple(cut), astuple(whole), strict=True):
        assert_allclose(ours, expected, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-13), ("float32", 1e-5)])
@pytest.mark.parametrize("lengths", [(STEPS,), (3, STEPS, 700, STEPS // 2)])
@pytest.mark.parametrize("readout", [None, np.linspace(-1, 1, 80).reshape(40, 2)])
def test_a_reservoir_that_forgets_is_cut_and_needs_no_mending(mended, readout, lengths, dtype, tolerance):
    assert_as_uncut(drawn(dtype, leak_rate=0.7), series(lengths), tolerance, readout=readout)
    assert mended() == []


def test_tokens_are_cut_too(mended):
    ids = np.random.default_rng(0).integers(5, size=STEPS)
    assert_as_uncut(drawn(), Batch.of_lengths(np.linspace(-1, 1, 5)[:, None], [STEPS], ids), 1e-13)
    assert mended() == []


@pytest.mark.parametrize(
    ("network", "noise"),
    [
        (drawn(spectral_radius=4.0, input_scaling=0.01), None),
        (drawn(topology="cycle", spectral_radius=1.0, activation="identity"), None),
        (drawn(), Noise(np.full(40, 0.1), (0,))),
    ],
    ids=["chaos", "perfect memory", "noise"],
)
def test_what_cannot_be_cut_runs_in_order(mended, network, noise):
    assert_as_uncut(network, series(), 0, noise=noise)
    assert mended() is None


def test_a_reservoir_that_stops_forgetting_is_mended_exactly(mended):
    """Loud inputs wipe a latch's memory. Through a silence, it holds the sign of the last one."""
    one = np.ones(1)
    latch = Network(csr_array([[2.0]]), 30 * one[None], 0 * one, one, (1,), ("tanh",))
    batch = series()
    batch.values[STEPS // 2 : 3 * STEPS // 4] = 0
    assert_as_uncut(latch, batch, 1e-12)
    assert mended()
    request = Request(keep=np.ones(STEPS, bool))
    assert_array_equal(engine.run(latch, batch, request).kept, run_uncut(latch, batch, request).kept)


def test_a_tiny_unit_that_remembers_is_not_mistaken_for_rounding(monkeypatch):
    monkeypatch.setattr(driver, "steps_to_forget", lambda *_: 100)
    one = np.ones(2)
    network = Network(
        csr_array([[0, 0], [0, 1.0]]), np.array([[1], [1e-20]]), 0 * one, one, (2,), ("identity",)
    )
    batch = series()
    assert_allclose(engine.run(network, batch, Request()).state[0, 1], 1e-20 * batch.values.sum(), rtol=1e-10)


def test_a_warm_up_that_is_too_short_costs_no_accuracy(mended, monkeypatch):
    monkeypatch.setattr(driver, "steps_to_forget", lambda *_: 5)
    assert_as_uncut(drawn(), series((STEPS, STEPS // 2)), 1e-13)
    assert len(mended()) > 10


def test_overflow_within_a_piece_is_reported(mended):
    batch = series()
    batch.values[STEPS // 2 : STEPS // 2 + 9] = 1.7e308
    with pytest.raises(EchowellError, match="overflowed on sequence 0"):
        engine.run(drawn(activation="identity", spectral_radius=0.5), batch, Request(("mean",)))
    assert mended()

"""rclib, which draws its own weights. It threads its steps by OpenMP, which does not always pay."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import rclib
from jobs import LEAK, RIDGE, WASHOUT, Problem
from threadpoolctl import ThreadpoolController
from worker import Variants

PACKAGE, SAME_WEIGHTS, COMPILES = "rclib", False, False
CONTROLLER = ThreadpoolController()


def _threaded_or_not(run: Callable[[], Any]) -> Variants:
    return {"one thread": CONTROLLER.wrap(limits=1, user_api="openmp")(run), "all threads": run}


def _drawn(problem: Problem) -> Any:
    model = rclib.ESN()
    model.add_reservoir(rclib.reservoirs.RandomSparse(problem.units, problem.radius, problem.density, LEAK))
    model.set_readout(rclib.readouts.Ridge(RIDGE, include_bias=True))
    return model


def _trained(problem: Problem) -> Any:
    model = _drawn(problem)
    model.fit(problem.series[:20], problem.targets[:20])
    return model


def _last(model: Any, sequences: Any) -> Any:
    """Stepping from Python keeps no states, where `predict` loops in C++ but keeps them all."""
    reservoir, states = model.get_reservoir(0), []
    for sequence in sequences:
        reservoir.resetState()
        for inputs in sequence[:, None]:
            reservoir.advance(inputs)
        states.append(reservoir.getState().ravel().copy())
    return np.array(states)


def _last_by_predicting(model: Any, sequences: Any) -> Any:
    reservoir, states = model.get_reservoir(0), []
    for sequence in sequences:
        model.predict(sequence)
        states.append(reservoir.getState().ravel().copy())
    return np.array(states)


def _either_loop(run: Callable[[Any], Any]) -> Variants:
    loops = {"stepping": _last, "predicting": _last_by_predicting}
    variants = {name: _threaded_or_not(partial(run, last)) for name, last in loops.items()}
    return {
        f"{name}, {threads}": variants[name][threads] for threads in variants["stepping"] for name in loops
    }


def last_states(problem: Problem) -> Variants:
    model = _trained(problem)
    return _either_loop(lambda last: last(model, problem.ragged))


def outputs(problem: Problem) -> Variants:
    model = _trained(problem)
    return _threaded_or_not(lambda: model.predict(problem.series))


def closed_loop(problem: Problem) -> Variants:
    model = _trained(problem)
    return _threaded_or_not(lambda: model.predict_generative(problem.series[:1], problem.steps))


def fit_classifier(problem: Problem) -> Variants:
    def fit(last: Any) -> Any:
        features = last(_trained(problem), problem.cases)
        rclib._rclib.RidgeReadout(RIDGE, True).fit(features, problem.one_hot)

    return _either_loop(fit)


def fit_series(problem: Problem) -> Variants:
    return {"auto solver": lambda: _drawn(problem).fit(problem.series, problem.targets, WASHOUT)}

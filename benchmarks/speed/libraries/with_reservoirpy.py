"""ReservoirPy on NumPy. Its `workers` are processes, and it has no loop of its own for generation."""

from functools import partial
from typing import Any

import numpy as np
from jobs import LEAK, RIDGE, WASHOUT, Problem
from reservoirpy import nodes
from scipy.sparse import csr_matrix
from worker import Variants, storages

PACKAGE, SAME_WEIGHTS, COMPILES = "reservoirpy", True, False


def _given(problem: Problem, storage: str) -> Any:
    recurrent = csr_matrix(problem.recurrent) if storage == "sparse" else problem.recurrent.toarray()
    reservoir = nodes.Reservoir(W=recurrent, Win=problem.inputs, bias=0.0, lr=LEAK)
    reservoir.initialize(problem.series)
    return reservoir


def drawn(problem: Problem, backend: Any = nodes) -> Any:
    return backend.Reservoir(
        problem.units,
        lr=LEAK,
        sr=problem.radius,
        rc_connectivity=problem.density,
        input_connectivity=1.0,
        seed=0,
    )


def _last(reservoir: Any, sequences: Any, workers: int) -> Any:
    return np.array([states[-1] for states in reservoir.run(sequences, workers=workers)])


def _start_workers(problem: Problem) -> None:
    _last(_given(problem, "sparse"), problem.cases[:, :1], workers=-1)


def last_states(problem: Problem) -> Variants:
    _start_workers(problem)

    def run(reservoir: Any, workers: int) -> Any:
        reservoir.reset()
        return _last(reservoir, problem.ragged, workers)

    return {
        f"{storage}, workers={workers}": partial(run, _given(problem, storage), workers)
        for storage in storages(problem)
        for workers in (-1, 1)
    }


def outputs(problem: Problem) -> Variants:
    def run(reservoir: Any) -> Any:
        reservoir.reset()
        return reservoir.run(problem.series) @ problem.readout

    return {storage: partial(run, _given(problem, storage)) for storage in storages(problem)}


def closed_loop(problem: Problem) -> Variants:
    def run(reservoir: Any) -> Any:
        reservoir.reset()
        generated = [problem.series[0]]
        for _ in range(problem.steps):
            generated.append(reservoir.step(generated[-1]) @ problem.readout)
        return np.array(generated[1:])

    return {storage: partial(run, _given(problem, storage)) for storage in storages(problem)}


def fit_classifier(problem: Problem) -> Variants:
    _start_workers(problem)

    def fit(workers: int) -> Any:
        features = _last(drawn(problem), list(problem.cases), workers)
        return nodes.Ridge(RIDGE, solver="cholesky").fit(features, problem.one_hot)

    return {f"workers={workers}": partial(fit, workers) for workers in (-1, 1)}


def fit_series(problem: Problem) -> Variants:
    def fit(solver: str) -> Any:
        states = drawn(problem).run(problem.series)
        return nodes.Ridge(RIDGE, solver=solver).fit(states, problem.targets, warmup=WASHOUT)

    return {solver: partial(fit, solver) for solver in ("normal", "cholesky")}

"""ReservoirPy's JAX back end, under `jit`, with ragged sequences padded so that one compilation serves."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental.sparse import BCOO
from jobs import LEAK, RIDGE, WASHOUT, Problem
from libraries import jax_settings  # noqa: F401
from libraries.with_reservoirpy import drawn
from reservoirpy.jax import nodes
from worker import Variants, storages

PACKAGE, SAME_WEIGHTS, COMPILES = "reservoirpy", True, True


def _compiled(problem: Problem, function: Any) -> Variants:
    """`function` takes a reservoir with our weights, and the cases."""

    def variant(storage: str) -> Any:
        matrix = problem.recurrent
        recurrent = (
            BCOO.from_scipy_sparse(matrix) if storage == "sparse" else jax.numpy.array(matrix.toarray())
        )
        reservoir = nodes.Reservoir(
            problem.units, W=recurrent, Win=jax.numpy.array(problem.inputs), bias=0.0, lr=LEAK
        )
        reservoir.initialize(problem.series)
        compiled = jax.jit(partial(function, reservoir))
        return lambda: np.asarray(compiled(problem.cases))

    return {storage: variant(storage) for storage in storages(problem)}


def _states(reservoir: Any, cases: Any) -> Any:
    """`Node.run` would take the cases one by one."""
    return jax.vmap(partial(reservoir._run, reservoir.state))(cases)[1]


def last_states(problem: Problem) -> Variants:
    ends = np.arange(len(problem.cases)), problem.lengths - 1
    return _compiled(problem, lambda reservoir, cases: _states(reservoir, cases)[ends])


def outputs(problem: Problem) -> Variants:
    return _compiled(
        problem, lambda reservoir, cases: reservoir._run(reservoir.state, cases[0])[1] @ problem.readout
    )


def closed_loop(problem: Problem) -> Variants:
    def run(reservoir: Any, cases: Any) -> Any:
        def step(carried: Any, _: None) -> Any:
            state = reservoir._step(*carried)
            output = state["out"] @ problem.readout
            return (state, output), output

        return jax.lax.scan(step, (reservoir.state, cases[0, 0]), length=problem.steps)[1]

    return _compiled(problem, run)


def fit_classifier(problem: Problem) -> Variants:
    def fit() -> Any:
        reservoir = drawn(problem, nodes)
        reservoir.initialize(problem.series)
        features = _states(reservoir, problem.cases)[:, -1]
        return jax.block_until_ready(
            nodes.Ridge(RIDGE, solver="cholesky").fit(features, problem.one_hot).Wout
        )

    return {"cholesky": fit}


def fit_series(problem: Problem) -> Variants:
    def fit() -> Any:
        states = drawn(problem, nodes).run(problem.series)
        readout = nodes.Ridge(RIDGE, solver="cholesky").fit(states, problem.targets, warmup=WASHOUT)
        return jax.block_until_ready(readout.Wout)

    return {"cholesky": fit}

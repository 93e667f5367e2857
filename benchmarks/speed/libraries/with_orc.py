"""OpenReservoirComputing, under `jit`, with ragged sequences padded so that one compilation serves."""

from typing import Any

import equinox
import jax
import numpy as np
from jax.experimental.sparse import BCOO
from jobs import CHANNELS, CLASSES, LEAK, RIDGE, WASHOUT, Problem
from libraries import jax_settings  # noqa: F401
from orc import classifier, forecaster
from worker import Variants

PACKAGE, SAME_WEIGHTS, COMPILES = "OpenReservoirComputing", True, True


def _settings(problem: Problem) -> dict[str, Any]:
    return {
        "data_dim": CHANNELS,
        "res_dim": problem.units,
        "leak_rate": LEAK,
        "bias": 0.0,
        "embedding_scaling": 1.0,
        "Wr_density": problem.density,
        "Wr_spectral_radius": problem.radius,
    }


def _compiled(problem: Problem, function: Any) -> Variants:
    """`function` takes a model with our weights, the state of rest, and the cases."""
    entries = problem.recurrent.tocoo()
    stored = (
        jax.numpy.array(entries.data[None]),
        jax.numpy.array(np.stack(entries.coords, axis=1)[None], "int32"),
    )
    model = equinox.tree_at(
        lambda model: (model.driver.wr, model.embedding.win, model.readout.wout),
        forecaster.ESNForecaster(**_settings(problem)),
        (
            BCOO(stored, shape=(1, *entries.shape)),
            jax.numpy.array(problem.inputs[None]),
            jax.numpy.array(problem.readout.T[None]),
        ),
    )
    compiled, rest = equinox.filter_jit(function), model.driver.default_state()
    return {"sparse": lambda: np.asarray(compiled(model, rest, problem.cases))}


def last_states(problem: Problem) -> Variants:
    ends = np.arange(len(problem.cases)), problem.lengths - 1, 0
    return _compiled(problem, lambda model, rest, cases: jax.vmap(model.force, (0, None))(cases, rest)[ends])


def outputs(problem: Problem) -> Variants:
    return _compiled(problem, lambda model, rest, cases: model.force(cases[0], rest)[:, 0] @ problem.readout)


def closed_loop(problem: Problem) -> Variants:
    return _compiled(
        problem, lambda model, rest, cases: model.forecast(problem.steps, model.force(cases[0, :1], rest)[-1])
    )


def fit_classifier(problem: Problem) -> Variants:
    def fit() -> Any:
        model = classifier.ESNClassifier(n_classes=CLASSES, **_settings(problem))
        return jax.block_until_ready(train(model, problem.cases, problem.labels, beta=RIDGE))

    train = equinox.filter_jit(classifier.train_ESNClassifier)
    return {"jit": fit}


def fit_series(problem: Problem) -> Variants:
    def fit() -> Any:
        return jax.block_until_ready(train(forecaster.ESNForecaster(**_settings(problem)), *data))

    @equinox.filter_jit
    def train(model: Any, series: Any, targets: Any) -> Any:
        return forecaster.train_ESNForecaster(model, series, targets, spinup=WASHOUT, beta=RIDGE)[0]

    data = problem.series, problem.targets
    return {"jit": fit}

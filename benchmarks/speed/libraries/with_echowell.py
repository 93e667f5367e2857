"""The estimators for the fits, and for given readout weights the engine calls that they make."""

import numpy as np
from jobs import CHANNELS, RIDGE, WASHOUT, Problem
from worker import Variants

from echowell import ESNRegressor, SequenceClassifier, engine

PACKAGE, SAME_WEIGHTS, COMPILES = "echowell", True, True


def last_states(problem: Problem) -> Variants:
    return {"default": lambda: problem.reservoir.run(problem.ragged, pooling="last")}


def outputs(problem: Problem) -> Variants:
    network, batch = problem.reservoir._network, engine.Batch.of([problem.series])
    request = engine.Request(keep=np.ones(problem.steps, bool), readout=problem.readout)
    return {"default": lambda: engine.run(network, batch, request).kept}


def closed_loop(problem: Problem) -> Variants:
    loop = engine.Loop(
        feedback=np.eye(CHANNELS),
        level=np.zeros((CHANNELS, CHANNELS)),
        weights=np.pad(problem.readout, ((0, CHANNELS), (0, 0))),
        intercept=np.zeros(CHANNELS),
        products=np.empty((0, 1), int),
        bounds=np.outer([-np.inf, np.inf], np.ones(CHANNELS)),
    )
    origins = engine.Origins(
        np.zeros((1, problem.units)), problem.cases[:, :1], np.zeros((1, problem.steps, 0))
    )
    return {"default": lambda: engine.generate(problem.reservoir._network, loop, origins).outputs[0]}


def fit_classifier(problem: Problem) -> Variants:
    model = SequenceClassifier(reservoir=problem.reservoir, pooling="last", differences=False, ridge=RIDGE)
    return {"default": lambda: model.fit(problem.cases, problem.labels)}


def fit_series(problem: Problem) -> Variants:
    model = ESNRegressor(reservoir=problem.reservoir, washout=WASHOUT, ridge=RIDGE)
    return {"default": lambda: model.fit(problem.series, problem.targets)}

"""ResDAG, without gradients, with ragged sequences padded into one batch."""

from functools import partial
from typing import Any

import numpy as np
import torch
from jobs import CHANNELS, CLASSES, LEAK, RIDGE, WASHOUT, Problem
from resdag.layers import ESNLayer
from resdag.layers.readouts import CholeskyReadoutLayer
from resdag.models import classic_esn
from worker import Variants, storages

PACKAGE, SAME_WEIGHTS, COMPILES = "resdag", True, False
THREADS = torch.get_num_threads()
torch.set_grad_enabled(False)
torch.set_default_dtype(torch.float64)


def _variants(problem: Problem, prepare: Any) -> Variants:
    def on(threads: int, run: Any) -> Any:
        torch.set_num_threads(threads)
        return run()

    runs = {storage: prepare(storage) for storage in storages(problem)}
    return {
        f"{storage}, threads={threads}": partial(on, threads, run)
        for storage, run in runs.items()
        for threads in ((THREADS, 1) if len(problem.cases) > 1 else (1, THREADS))
    }


def _given(problem: Problem, storage: str) -> dict[str, Any]:
    return {
        "topology": lambda units: problem.recurrent.toarray(),
        "feedback_initializer": lambda rows, columns: problem.inputs,
        "spectral_radius": None,
        "leak_rate": LEAK,
        "bias": False,
        "sparse": storage == "sparse",
    }


def _drawn(problem: Problem, storage: str) -> Any:
    return ESNLayer(
        problem.units,
        CHANNELS,
        topology=("erdos_renyi", {"p": problem.density}),
        spectral_radius=problem.radius,
        leak_rate=LEAK,
        bias=False,
        sparse=storage == "sparse",
        seed=0,
    )


def _with_states(problem: Problem, finish: Any) -> Variants:
    def run(layer: Any) -> Any:
        layer.reset_state()
        return finish(layer(torch.from_numpy(problem.cases)).numpy())

    return _variants(
        problem, lambda storage: partial(run, ESNLayer(problem.units, CHANNELS, **_given(problem, storage)))
    )


def last_states(problem: Problem) -> Variants:
    return _with_states(problem, lambda states: states[np.arange(len(states)), problem.lengths - 1])


def outputs(problem: Problem) -> Variants:
    return _with_states(problem, lambda states: states[0] @ problem.readout)


def closed_loop(problem: Problem) -> Variants:
    def variant(storage: str) -> Any:
        model = classic_esn(
            problem.units,
            CHANNELS,
            CHANNELS,
            input_to_readout=False,
            readout_bias=False,
            **_given(problem, storage),
        )
        readout = next(layer for layer in model.modules() if isinstance(layer, torch.nn.Linear))
        readout.weight.copy_(torch.from_numpy(problem.readout.T))
        readout._set_fitted(True)
        return lambda: model.forecast(torch.from_numpy(problem.cases[:, :1]), horizon=problem.steps)[
            0
        ].numpy()

    return _variants(problem, variant)


def fit_classifier(problem: Problem) -> Variants:
    def fit(storage: str) -> None:
        features = _drawn(problem, storage)(torch.from_numpy(problem.cases))[:, -1]
        CholeskyReadoutLayer(problem.units, CLASSES, alpha=RIDGE).fit(
            features, torch.from_numpy(problem.one_hot)
        )

    return _variants(problem, lambda storage: partial(fit, storage))


def fit_series(problem: Problem) -> Variants:
    def fit(storage: str) -> None:
        states = _drawn(problem, storage)(torch.from_numpy(problem.cases))[0, WASHOUT:]
        targets = torch.from_numpy(problem.targets[WASHOUT:])
        CholeskyReadoutLayer(problem.units, CHANNELS, alpha=RIDGE).fit(states, targets)

    return _variants(problem, lambda storage: partial(fit, storage))

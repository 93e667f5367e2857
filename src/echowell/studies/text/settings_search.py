"""Choosing a reservoir's settings and its ridge. Nothing here sees a test row."""

import numpy as np

from echowell.studies.text import slides
from echowell.studies.text.bench import Bench, in_memory
from echowell.studies.text.esn import validate
from echowell.studies.text.pooled import Setup
from echowell.studies.text.records import Record
from echowell.studies.text.slides import Dynamics
from echowell.tuning.proposals import Range, propose, values_at

SEARCH_ROWS = 5000
WITHOUT_RECURRENCE = {"leak_rate": 1.0, "spectral_radius": 0.0}


def choose(bench: Bench, model: str, units: int) -> tuple[Setup, Record]:
    """The search runs on a small reservoir. Its winner then meets the authors' settings at full size."""
    if model == "ridge":
        finalists = [Setup(model, 0, None)]
    elif model == "bidirectional":  # So that the direction is the only difference.
        finalists = [choose(bench, "esn", units)[0]._replace(model=model)]
    else:
        finalists = [Setup(model, units, dynamics) for dynamics in dict.fromkeys(_search(bench, model))]
    return min(((each, validate(bench, each)) for each in finalists), key=lambda pair: pair[1]["loss"])


def _search(bench: Bench, model: str) -> tuple[Dynamics, Dynamics]:
    """The best of the starting points, and the best of all."""
    fixed = WITHOUT_RECURRENCE if model == "no-recurrence" else {}
    starts = [start._replace(**fixed) for start in slides.STARTS[bench.corpus.name]]
    if bench.label != "bert":  # The authors' input scalings are for BERT's vectors.
        starts = [start._replace(input_scaling=_unit_scaling(bench)) for start in starts]
    if len(starts) == 1 and not bench.plan.trials:
        return starts[0], starts[0]
    losses: dict[Dynamics, float] = {}

    def attempt(dynamics: Dynamics) -> None:
        losses[dynamics] = validate(bench, Setup(model, bench.plan.small_units, dynamics), SEARCH_ROWS)[
            "loss"
        ]

    for start in starts:
        attempt(start)
    best_start = min(losses, key=losses.__getitem__)
    for number in range(bench.plan.trials):
        space = {name: each for name, each in _ranges(_unit_scaling(bench)).items() if name not in fixed}
        history = [({name: getattr(each, name) for name in space}, loss) for each, loss in losses.items()]
        attempt(Dynamics(**values_at(space, propose(space, history, 0, number)), **fixed))
    return best_start, min(losses, key=losses.__getitem__)


def _ranges(scaling: float) -> dict[str, Range]:
    return {
        "leak_rate": Range(0.02, 1.0, log=True),
        "spectral_radius": Range(0.2, 1.7),
        "input_scaling": Range(scaling / 10, scaling * 30, log=True),
        "bias_scaling": Range(-1.0, 3.0, least=0.0),
    }


def _unit_scaling(bench: Bench) -> float:
    """The input scaling a at which W_in u has a variance of 1, which is a² ‖u‖² / 3."""

    def work() -> Record:
        vectors = np.concatenate(in_memory(next(bench.blocks(bench.corpus.fit))[0]).sequences())
        return {"scaling": float(f"{np.sqrt(3 / np.square(vectors, dtype=float).sum(axis=1).mean()):.3g}")}

    return float(bench.records.get(["scaling", bench.key], work)["scaling"])

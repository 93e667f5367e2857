"""One cell: warm up, check parity, pick each library's best variant, then time them all in turns."""

import time
from typing import Any

import numpy as np
from jobs import CHAOTIC_RADIUS, CHAOTIC_STEPS, JOBS, Cell
from worker import Failed, Worker

OURS = "echowell"
PARITY = 1e-9
ROUNDS = 5
# In seconds: the limit of one call; what a library may spend on a cell before it tries no more variants;
# and on its timed rounds before it sits out the rest.
LIMIT, TRYING, TIMING = 30, 3.0, 1.0
# Thread pools spin for a while after their work.
PAUSE = 0.05


def measure(cell: Cell, workers: dict[str, Worker]) -> dict[str, dict[str, Any]]:
    """For each library: its seconds, MiB, variant and distance from our result; or why it has none."""
    entries: dict[str, dict[str, Any]] = {}
    expected = None
    for name, worker in workers.items():
        try:
            entries[name], result = _choose(cell, worker)
            if name == OURS:
                expected = result
            elif expected is not None and worker.ask("describe").same_weights:
                entries[name]["difference"] = _difference(cell, result, expected)
        except Failed as failure:
            entries[name] = {"note": str(failure)}

    for _ in range(ROUNDS):
        for name, entry in entries.items():
            if "note" not in entry and sum(entry["rounds"]) < TIMING:
                time.sleep(PAUSE)
                entry["rounds"].append(workers[name].ask("run", entry["variant"]))
    return {
        name: entry | {"seconds": min(entry["rounds"])} if "rounds" in entry else entry
        for name, entry in entries.items()
    }


def _choose(cell: Cell, worker: Worker) -> tuple[dict[str, Any], Any]:
    best, tried = None, {}
    for variant in worker.ask("prepare", cell, limit=LIMIT):
        if sum(filter(None, tried.values())) > TRYING:
            tried[variant] = None
            continue
        seconds, mebibytes, result = worker.ask("weigh", variant, limit=LIMIT)
        # A first call may compile or warm up. At ten times the size that is a small share, and is left in.
        if not cell.tenfold and (seconds < TIMING or worker.ask("describe").compiles):
            seconds, mebibytes, _ = worker.ask("weigh", variant, limit=LIMIT)
        tried[variant] = seconds
        if best is None or seconds < best[0]["rounds"][0]:
            best = (
                {"variant": variant, "rounds": [seconds], "mebibytes": mebibytes, "variants": tried},
                result,
            )
    return best


def _difference(cell: Cell, result: Any, expected: Any) -> float:
    compared = slice(CHAOTIC_STEPS if JOBS[cell.job].radius == CHAOTIC_RADIUS else None)
    if result.shape != expected.shape or result.dtype != expected.dtype:
        raise Failed("another result")
    difference = float(np.abs(result - expected)[compared].max())
    if not difference <= PARITY:
        raise Failed(f"differs by {difference:.0e}")
    return difference

"""The time of `Reservoir.run(..., pooling="last")`, beside a batched SciPy loop on the same weights.

--against names a Python file with another implementation to time in the same run: a function
last_states(recurrent, input_weights, leak, sequences).
"""

import argparse
import runpy
import time
from functools import partial
from typing import Any

import numpy as np

from echowell import Reservoir
from echowell.arrays import Floats
from echowell.cli.output import print_table

SIZES = (100, 256, 1000), (1000, 256, 200), (8000, 128, 200)
LEAK, ROUNDS = 0.5, 7


def scipy_loop(recurrent: Any, input_weights: Floats, leak: float, sequences: Floats) -> Floats:
    states = np.zeros((len(input_weights), len(sequences)))
    for inputs in sequences.transpose(1, 2, 0):
        states = (1 - leak) * states + leak * np.tanh(recurrent @ states + input_weights @ inputs)
    return states.T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="FILE")
    against = parser.parse_args().against
    others = {"SciPy loop": scipy_loop} | (
        {"other": runpy.run_path(against)["last_states"]} if against else {}
    )
    rows = []
    for units, count, steps in SIZES:
        sequences = np.random.default_rng(0).random((count, steps, 2))
        reservoir = Reservoir(units, leak_rate=LEAK, random_state=0).fit(sequences)
        arguments = reservoir.recurrent_weights_, reservoir.input_weights_, LEAK, sequences
        runs = [
            partial(reservoir.run, sequences, pooling="last"),
            *(partial(run, *arguments) for run in others.values()),
        ]
        for run in runs[1:]:
            np.testing.assert_allclose(run(), runs[0](), atol=1e-12)
        seconds = np.empty((ROUNDS, len(runs)))
        for turn in np.ndindex(seconds.shape):
            started = time.perf_counter()
            runs[turn[1]]()
            seconds[turn] = time.perf_counter() - started
        ours, *theirs = np.median(seconds, axis=0) * 1e9 / (units * count * steps)
        rows.append(
            [f"{units} x {count} x {steps}", f"{ours:.2f}", *(f"{ours / each:.2f}" for each in theirs)]
        )
    print_table(
        ["units x sequences x steps", "ns per unit-step", *(f"ours / {name}" for name in others)], rows
    )


if __name__ == "__main__":
    main()

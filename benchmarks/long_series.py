"""The peak memory of fitting one very long series. It needs Linux or macOS."""

import resource
import sys
import time

import numpy as np

from echowell import ESNRegressor, Reservoir

STEPS, UNITS = 2_000_000, 1000


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


inputs = np.random.default_rng(0).uniform(-1, 1, STEPS)
outputs = inputs * np.roll(inputs, 3)
before, started = peak_mebibytes(), time.perf_counter()
model = ESNRegressor(reservoir=Reservoir(UNITS), random_state=0).fit(inputs, outputs)
print(f"{STEPS:,} steps and {UNITS:,} units in {time.perf_counter() - started:.0f} s")
print(f"peak {peak_mebibytes():.0f} MiB, of which {before:.0f} were the imports and the data")
print(f"R² {model.score(inputs[:10_000], outputs[:10_000]):.4f}")

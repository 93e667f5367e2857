"""How long a user waits before any work is done."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

# A closed-loop forecaster compiles the most: the spectral radius, the recurrence and the loop.
FIRST_FIT = """
import numpy as np
from echowell import Forecaster, Reservoir
from numba.core import event
with event.install_timer("numba:compiler_lock", print):
    model = Forecaster(horizon=5, mode="closed_loop", reservoir=Reservoir(200), random_state=0)
    model.fit(np.sin(np.arange(300) / 5)).forecast()
"""


def measure() -> dict[str, float]:
    helps = []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "echowell", "--help"], check=True, capture_output=True)
        helps.append(time.perf_counter() - started)
    with TemporaryDirectory() as empty:
        settings = os.environ | {"NUMBA_CACHE_DIR": empty}
        compiling = subprocess.check_output([sys.executable, "-c", FIRST_FIT], env=settings)
    return {"help": min(helps), "compiling": float(compiling)}

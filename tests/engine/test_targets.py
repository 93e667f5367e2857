"""The kernel as it is compiled for CPUs other than this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.codegen import get_host_cpu_features

from echowell.engine.cpu.denormals import X86

SCRIPT = """
import numpy as np
from numpy.testing import assert_allclose
from echowell.engine import Batch, Request, reference, run
from echowell.engine.poolings import IN_RECURRENCE
from echowell.engine.cpu.lanes import VECTOR_BYTES
from conftest import contracting_network

rng, lengths = np.random.default_rng(0), [200, *[5, 6, 7] * 15]
for channels in 2, 40:
    network = contracting_network(channels, np.{dtype}, (40, 30), ("tanh", "relu"))
    batch = Batch.of_lengths(rng.normal(size=(sum(lengths), channels)), lengths)
    for readout in None, rng.normal(size=(70, 2)):
        request = Request(IN_RECURRENCE, keep=np.ones(batch.steps, bool), readout=readout)
        fast, plain = run(network, batch, request), reference.run(network, batch, request)
        for name in "state", "pooled", "kept":
            assert_allclose(getattr(fast, name), getattr(plain, name), rtol=0, atol={tolerance})
if "{dtype}" == "float32":
    from test_windows import assert_matches_reference, some_windows
    assert_matches_reference(some_windows("contrast"), Batch.of([rng.normal(size=(70, 3))]))
print(VECTOR_BYTES)
"""


@pytest.mark.parametrize(
    ("features", "vector_bytes", "dtype", "tolerance"),
    [("", 64, "float64", 1e-12), ("+avx,+avx2,+fma", 128, "float32", 1e-5)],
    ids=["generic", "AVX2"],
)
def test_the_kernel_matches_the_reference(features, vector_bytes, dtype, tolerance):
    if features and not (X86 and "+avx2" in get_host_cpu_features()):
        pytest.skip("this CPU cannot run AVX2")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(dtype=dtype, tolerance=tolerance)],
        cwd=Path(__file__).parent,
        env=os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) == vector_bytes

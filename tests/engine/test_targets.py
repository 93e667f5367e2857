"""The kernel as it is compiled for CPUs other than this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.codegen import get_host_cpu_features

from echowell.engine.cpu.simd import X86

SCRIPT = """
import numpy as np
from numpy.testing import assert_allclose
from echowell import Reservoir
from echowell.engine import Batch, Request, reference, run
from echowell.engine.poolings import IN_RECURRENCE
from echowell.engine.cpu.simd import VECTOR_BYTES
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
runs = Reservoir(100, spectral_radius=0.5, dtype="{dtype}", random_state=0).fit([np.ones(2)])._network
alone = Batch.of([rng.normal(size=(30, 1))])
assert_allclose(*(each(runs, alone, Request()).state for each in (run, reference.run)), atol={tolerance})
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
@pytest.mark.slow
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


UNFLUSHED = """
import numpy as np
from echowell.engine.cpu import simd
simd.X86 = False
from echowell import Reservoir

pulse = np.r_[1.0, np.zeros(5999)]
for dtype in "float32", "float64":
    own = Reservoir(50, leak_rate=0.3, spectral_radius=0.1, bias_scaling=0, dtype=dtype, random_state=0)
    states, pooled = own.fit([pulse]).run([pulse])[0], own.run([pulse], pooling="positive")[0]
    np.testing.assert_allclose(pooled, (states >= np.finfo(dtype).tiny).mean(axis=0), atol=1e-6)
"""


@pytest.mark.slow
def test_a_denormal_state_is_not_positive_where_it_is_not_flushed(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", UNFLUSHED], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


FOR_ARM = """
import numba
import numpy as np
from llvmlite import binding

compiled, njit = [], numba.njit
numba.njit = lambda *given, **options: (compiled.append(own := njit(*given, **options)), own)[1]
from echowell.engine.cpu import simd
simd.X86 = False
from echowell import ESNClassifier, Forecaster, Reservoir, SequenceClassifier

series, small = np.sin(np.arange(240) / 3), {"reservoir": Reservoir(160), "random_state": 0}
SequenceClassifier(preset="fast").fit(series.reshape(8, -1), [0, 1] * 4)
Forecaster(3, season=4, mode="closed_loop", lags=2, ridge=1.0, **small).fit(series[:60]).forecast()
ESNClassifier(**small).fit(series, series > 0)

binding.initialize_all_targets()
binding.initialize_all_asmprinters()
machine = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(features="+neon")
for function in (each for each in compiled if each.targetoptions.get("nogil")):
    for code in function.inspect_llvm().values():
        module = binding.parse_assembly(code)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        print(function.__name__, machine.emit_assembly(module).count("fmla\\tv"))
"""


@pytest.mark.skipif(not X86, reason="on ARM every other test runs the real thing")
@pytest.mark.slow
def test_the_kernels_compile_to_vector_code_for_arm(tmp_path):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", FOR_ARM], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    multiply_adds = dict(map(str.split, done.stdout.splitlines()))
    assert multiply_adds.keys() >= {"_run", "pool_bank", "_multiply_in_turns", "filter_labels"}
    assert all(int(multiply_adds[name]) for name in ("advance", "_advance", "pool_bank"))

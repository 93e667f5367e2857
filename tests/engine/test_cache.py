"""These tests run a copy of the package in new processes, so that it starts with no compiled code."""

import importlib.util
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import echowell

SCRIPT = """
import numpy as np, scipy.sparse
from echowell.engine import Batch, Network, Request, run
one = np.ones(1)
network = Network(scipy.sparse.csr_array((1, 1)), one[None], 0 * one, one, (1,), ("tanh",))
print(run(network, Batch.of([one[None]]), Request()).state.item())
"""


@pytest.fixture
def kernel_folder(tmp_path):
    source = Path(echowell.__file__).parent
    shutil.copytree(source, tmp_path / "echowell", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path / "echowell" / "engine" / "cpu"


@pytest.fixture
def run(tmp_path):
    """Numba's log of its cache, and the tanh of 1. The user's own cache folder cannot be made."""
    (tmp_path / "home").touch()
    settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    settings |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home")) | {"NUMBA_DEBUG_CACHE": "1"}

    def run():
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=settings, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, pytest.approx(float(done.stdout.split()[-1]))

    return run


@pytest.mark.slow
def test_compiled_code_is_reused_until_any_file_of_the_kernel_changes(kernel_folder, run):
    assert "data saved" in run()[0]
    log, value = run()
    assert "data loaded" in log
    assert "data saved" not in log
    assert value == math.tanh(1)

    called = kernel_folder / "tanh.py"
    called.write_text(called.read_text().replace("SATURATED = 20.0", "SATURATED = 0.5"))
    assert run()[1] == math.tanh(0.5)


@pytest.mark.slow
def test_the_kernel_runs_where_no_cache_can_be_written(kernel_folder, run, tmp_path):
    (kernel_folder / "__pycache__").touch()
    log, value = run()
    assert value == math.tanh(1)
    assert "data saved" not in log
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("size", [0, 40])
def test_a_cache_file_that_was_cut_short_is_written_again(tmp_path, monkeypatch, suffix, size):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    module = tmp_path / "toy.py"
    module.write_text("from echowell.runtime.compiling import kernel\nadd = kernel(lambda x: x + 1)")

    def import_afresh():
        spec = importlib.util.spec_from_file_location("toy", module)
        monkeypatch.setitem(sys.modules, "toy", importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules["toy"])
        return sys.modules["toy"]

    assert import_afresh().add(1) == 2
    (cached,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(cached, size)
    assert import_afresh().add(1) == 2
    assert cached.stat().st_size > size

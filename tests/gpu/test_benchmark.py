import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch


@pytest.fixture
def script():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gpu.py")))


def test_it_fails_without_a_gpu(script, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(sys, "argv", ["gpu.py", "trec"])
    with pytest.raises(SystemExit, match="GPU that is not there"):
        script.main()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_cpu_does_the_same_job(script, device, dtype):
    """The script itself compares the results, before it times them."""
    assert script.time_recurrence(device, 20, 2, 2, dtype).shape == (2,)

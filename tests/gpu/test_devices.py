import sys

import pytest
import torch

from echowell import EchowellError
from echowell.runtime import devices


@pytest.mark.parametrize("name", ["gpu", "CUDA", "cuda:", "cuda:-1", "mps", None, 0, torch.device("meta")])
def test_an_unknown_device(name):
    with pytest.raises(EchowellError, match="device must be 'cpu', 'cuda' or 'cuda:N'"), devices.using(name):
        pass


@pytest.mark.parametrize(
    ("name", "gpus", "version", "cause"),
    [
        ("cuda", 0, None, "built without CUDA"),
        (torch.device("cuda"), 0, "13.0", "finds 0 CUDA"),
        ("cuda:2", 2, "13.0", "finds 2 CUDA"),
        ("cuda:256", 2, "13.0", "finds 2 CUDA"),
        ("cuda:99999999999", 2, "13.0", "finds 2 CUDA"),
    ],
)
def test_a_gpu_that_is_not_there(monkeypatch, name, gpus, version, cause):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.version, "cuda", version)
    with pytest.raises(EchowellError, match=f"not there.*{cause}.*device='cpu'"), devices.using(name):
        pass


def test_the_device_holds_only_inside_the_block(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with devices.using("cuda:01"):
        with devices.using("cpu"):
            assert devices.current() is None
        assert devices.current() == torch.device("cuda:1")
    assert devices.current() is None


def test_without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(EchowellError, match=r"needs torch.*extra 'torch'"), devices.using("cuda"):
        pass

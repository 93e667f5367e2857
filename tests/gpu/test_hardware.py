"""What equal results in the interpreter do not show: races, stray addresses, and the compiled code."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from echowell.engine import ACTIVATIONS, Request

triton = pytest.importorskip("triton")
from echowell.engine import gpu  # noqa: E402

CPU, EVERY_THREAD = torch.device("cpu"), -1


@pytest.fixture
def device():
    return CPU


class Watcher:
    """Notes who touches each address: the program, its barriers so far and the thread, which is the row."""

    def __init__(self, interpreter, monkeypatch):
        self.interpreter, self.races, self.strays, self.grids = interpreter, 0, 0, []
        load, store, launch = (
            interpreter.create_masked_load,
            interpreter.create_masked_store,
            gpu.advance.launch,
        )

        def watched_load(pointers, mask, *rest, **named):
            self.touch(pointers.data, mask.data, writes=False)
            return load(pointers, mask, *rest, **named)

        def watched_store(pointers, values, mask, *rest, **named):
            self.touch(pointers.data, mask.data, writes=True)
            return store(pointers, values, mask, *rest, **named)

        def watched_launch(device, grid, *given, **options):
            self.grids.append(grid)
            self.barriers, self.touches, self.writes = defaultdict(int), defaultdict(set), defaultdict(set)
            tensors = [each for each in given if torch.is_tensor(each)]
            self.bounds = np.array([(each.data_ptr(), each.data_ptr() + each.nbytes) for each in tensors]).T
            launch(device, grid, *given, **options)
            self.races += sum(
                other != writer and (other[0] != writer[0] or other[1] == writer[1])
                for address, writers in self.writes.items()
                for writer in writers
                for other in self.touches[address]
            )

        monkeypatch.setattr(interpreter, "create_masked_load", watched_load)
        monkeypatch.setattr(interpreter, "create_masked_store", watched_store)
        monkeypatch.setattr(interpreter, "create_barrier", self.barrier)
        monkeypatch.setattr(gpu.advance, "launch", watched_launch)

    def barrier(self):
        self.barriers[self.interpreter.grid_idx] += 1

    def touch(self, addresses, mask, writes):
        program, used = self.interpreter.grid_idx, addresses[mask].astype(np.int64)
        inside = (self.bounds[0] <= used[:, None]) & (used[:, None] < self.bounds[1])
        self.strays += np.count_nonzero(~inside.any(axis=1))
        threads = np.nonzero(mask)[0].tolist() if len(addresses) > 1 else [EVERY_THREAD] * len(used)
        for address, thread in zip(used.tolist(), threads, strict=True):
            for record in [self.touches, self.writes][: 1 + writes]:
                record[address].add((program, self.barriers[program], thread))


@pytest.fixture
def watcher(interpreter, monkeypatch):
    monkeypatch.setattr(gpu, "LARGEST_TILE", 32)
    return Watcher(interpreter, monkeypatch)


def test_no_races_or_stray_addresses(check, make_network, make_batch, everything, watcher):
    network, batch = make_network(2, np.float64, (35, 3), ACTIVATIONS[:2]), make_batch(2, tokens=4)
    check(network, batch, everything(network, batch))
    assert (watcher.grids, watcher.races, watcher.strays) == ([(2,)], 0, 0)


def test_a_missing_barrier_would_be_noticed(run, make_network, make_batch, watcher, interpreter, monkeypatch):
    monkeypatch.setattr(interpreter, "create_barrier", lambda: None)
    run(make_network(1, layer_sizes=(20,)), make_batch(1, lengths=[2]), Request())
    assert watcher.races


@pytest.mark.parametrize(("dtype", "channels", "tokens"), [(np.float32, 9, None), (np.float64, 2, 4)])
def test_compiled_for_sm_90(
    make_network, make_batch, everything, monkeypatch, tmp_path, dtype, channels, tokens
):
    from triton.backends.compiler import GPUTarget

    # Only the driver is a stand-in, so the kernel is specialised just as it would be for a launch.
    h100 = SimpleNamespace(
        get_current_device=lambda: "H100",
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
    kernel, compiled = gpu.advance, []
    monkeypatch.setattr("triton.runtime.jit.driver", SimpleNamespace(active=h100))

    def only_compile(_, grid, *given, **options):
        compiled.append(kernel.warmup(*given, grid=grid, **options))

    monkeypatch.setattr(kernel, "launch", only_compile)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    network, batch = make_network(channels, dtype, (600,)), make_batch(channels, tokens)
    gpu.run(network, batch, everything(network, batch), CPU)

    [program] = compiled
    (tmp_path / "cubin").write_bytes(program.asm["cubin"])
    tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    code = subprocess.check_output([tool, "-res-usage", "-sass", tmp_path / "cubin"], text=True)
    registers, spilt = map(int, re.search(r"REG:(\d+) STACK:(\d+)", code).groups())
    assert "sm_90" in code
    assert registers * program.metadata.num_warps * 32 <= 2**16
    assert (spilt, program.metadata.shared, code.count("BAR.SYNC")) == (0, 0, 1)
    assert "STG.E.128" in code, "a thread's lanes should move together"
    assert not re.search(r"LDG\S*CONSTANT", code), "such a load may miss what another thread stored"

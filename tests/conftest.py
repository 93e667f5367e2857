import io
import json
import os
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest

from echowell import EchowellWarning
from echowell.cli import main

# Some tests import ONNX Runtime themselves, before echowell can turn its telemetry off.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ECHOWELL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets that sits beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def minilm():
    """The default embedding, downloaded if need be."""
    from echowell.text.embeddings import open_embedding
    from echowell.text.embeddings.hub import UnavailableError

    try:
        return open_embedding("auto")
    except UnavailableError as error:
        pytest.skip(str(error))


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder. It must succeed unless `fails` is set."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more, stdin=b"", fails=False):
        monkeypatch.setattr(sys, "argv", ["echowell", *command.split(), *map(str, more)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with (
            warnings.catch_warnings(action="always", category=EchowellWarning),
            pytest.raises(SystemExit) as exit_,
        ):
            main()
        result = Run(exit_.value.code or 0, *capsys.readouterr())
        assert bool(result.status) == fails, result
        return result

    return run


@pytest.fixture(scope="session")
def cluster():
    """A real scheduler and two worker processes, on loopback. A worker that dies is started again."""
    from distributed import LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "scheduler_port": 0}
    with LocalCluster(**options, dashboard_address="127.0.0.1:0", silence_logs=50, memory_limit=0) as started:
        yield started


@pytest.fixture(scope="session")
def scheduler(cluster):
    return cluster.scheduler_address

"""What an encoder's library does to the process that it runs in."""

import os
import subprocess
import sys

import pytest

TRAIN = """
import os, signal, sys
from echowell import Reservoir, TextClassifier

texts = ["the dog barks", "warm soup", "a cat and a dog " * 40, "cold soup"]
model = TextClassifier(embedding=sys.argv[1], reservoir=Reservoir(8), ngrams=False).fit(texts, [0, 1] * 2)
"""
FORK = """
expected = model.decision_function(texts)
if (child := os.fork()) == 0:
    signal.alarm(60)
    sys.exit(int(abs(model.decision_function(texts) - expected).max() > 1e-4))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), (model.decision_function(texts) == expected).all())
"""


def run(code, embedding, **environment):
    environment = os.environ | {"NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"} | environment
    command = [sys.executable, "-c", code, str(embedding)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.split()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("runtime", ["onnx", "torch"])
@pytest.mark.slow
def test_a_forked_child_predicts_and_exits(request, runtime):
    embedding = (
        request.getfixturevalue("minilm").name if runtime == "onnx" else request.getfixturevalue("bert")
    )
    assert run(TRAIN + FORK, embedding) == ["0", "True"]


@pytest.mark.slow
def test_telemetry_is_off_before_onnx_runtime_is_imported_unless_the_user_chose(minilm):
    # The import is stopped, so that the library never starts with its telemetry on.
    code = """
import contextlib, os, sys
from echowell import EchowellError, TextClassifier

class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"))
            raise ImportError

sys.meta_path.insert(0, Watch())
for chosen in {}, {"ORT_DISABLE_TELEMETRY": "mine"}:
    os.environ.pop("ORT_DISABLE_TELEMETRY", None)
    os.environ.update(chosen)
    with contextlib.suppress(EchowellError):
        TextClassifier(embedding=sys.argv[1]).fit(["a", "b"], [0, 1])
"""
    assert run(code, minilm.name) == ["1", "mine"]

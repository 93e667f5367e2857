import os
import subprocess
import sys

import pytest

SCRIPT = """
from threadpoolctl import threadpool_info
from echowell.runtime import threads

with threads.serial_blas():
    ours = threads.available()
print(ours, max([1, *(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")]))
"""


@pytest.mark.parametrize(("asked", "expected"), [({}, "1 1"), ({"NUMBA_NUM_THREADS": "3"}, "3 1")], ids=str)
def test_threads_keep_to_a_cpu_quota_unless_more_are_asked_for(asked, expected):
    """joblib takes this variable as it takes a container's quota."""
    usual = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment = usual | {"LOKY_MAX_CPU_COUNT": "1"} | asked
    assert (
        subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True).strip()
        == expected
    )

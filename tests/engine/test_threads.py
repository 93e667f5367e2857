import itertools

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from echowell.runtime import threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_is_serial_until_the_last_holder_leaves():
    with threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), threads.serial_blas(), threads.serial_blas()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() <= {1}
        assert blas_threads() == before


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_in_one_job_stops_the_others(monkeypatch, failing):
    monkeypatch.setattr(threads, "available", lambda: 2)
    finished = []

    def work(job):
        if job == failing:
            raise MemoryError
        yield from itertools.repeat(None, 30_000_000)
        finished.append(job)

    with pytest.raises(MemoryError):
        threads.work_through([0, 1], work)
    assert not finished

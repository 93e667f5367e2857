"""How many cores to use, and how to keep BLAS from competing for them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

from echowell.runtime import holding
from echowell.runtime.interrupts import interruptibly

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")
# Each job in hand holds its input and its result.
MOST_AHEAD = 4

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0
_one_core = ContextVar("one_core", default=False)


def in_child(repair: Callable[[], object]) -> None:
    """Call `repair` in every child forked from now on."""
    if hasattr(os, "register_at_fork"):  # Windows does not fork.
        os.register_at_fork(after_in_child=repair)


def available() -> int:
    """How many threads to run: `NUMBA_NUM_THREADS`, which joblib sets in its workers, or else `quota()`."""
    if _one_core.get():
        return 1
    allowed, wanted = quota(), os.environ.get("NUMBA_NUM_THREADS", "")
    return int(wanted) if wanted.isdecimal() and int(wanted) else allowed


@cache
def quota() -> int:
    """The cores that this process may use, given its affinity and any container's CPU quota.

    BLAS starts a thread for each of the host's cores, so the first call also lowers its threads to this.
    """
    from joblib import cpu_count

    cores = int(cpu_count())
    if cores < (os.cpu_count() or 1):
        for blas in _controller().select(user_api="blas").lib_controllers:
            blas.set_num_threads(min(cores, blas.num_threads))
    return cores


@contextmanager
def one_core() -> Iterator[None]:
    """Inside the `with` block, use one thread. It is for a task that runs beside others, one to a core."""
    with holding(_one_core, True), serial_blas():
        yield


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last holder to leave lifts it."""
    global _holders
    quota()  # First, or leaving would restore BLAS to more threads than that.
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


def in_order(work: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Iterator[Outcome]:
    """As `map`, on several cores, and never more than a few jobs ahead of the caller."""
    workers, pending = min(available(), MOST_AHEAD), deque[Future[Outcome]]()
    with ThreadPoolExecutor(workers) as pool:
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def work_through(
    jobs: Sequence[Job], work: Callable[[Job], Iterator[None]], *, parallel: bool = True
) -> None:
    """Run `work` on every job, on all cores. `work` yields wherever Ctrl-C or an error may stop it."""
    stopped = threading.Event()

    def finish(job: Job) -> None:
        try:
            for _ in work(job):
                if stopped.is_set():
                    return
        except BaseException:
            stopped.set()  # The caller would not hear of it until every earlier job had finished.
            raise

    workers = min(available(), len(jobs))
    if workers <= 1 or not parallel:
        for job in jobs:
            finish(job)
        return

    def finish_all() -> None:
        with serial_blas(), ThreadPoolExecutor(workers) as pool:
            list(pool.map(finish, jobs))

    try:
        interruptibly(finish_all)  # A job that is compiling its kernel does not yield for seconds.
    finally:
        stopped.set()

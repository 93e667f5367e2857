"""A queue whose own thread runs the model. Requests that arrive while it is busy go through it together."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException

Work = Callable[[Sequence[Any]], Sequence[Any]]
"""Gives an answer for each request."""
# Beyond this many texts or series a batch is no more efficient, and only delays its first request.
BATCH_SIZE = 256
# Clients that were just answered often ask again at once. If they are not waited for, they split into two
# crowds that take turns, in batches of half the size. The wait is at most a share of the last batch's time.
PATIENCE, LONGEST_WAIT, PAUSE = 0.2, 0.05, 0.001


@dataclass(frozen=True)
class _Job:
    work: Work
    request: Any
    size: int
    options: Any
    answer: asyncio.Future[Any]


class Batcher:
    def __init__(self, most_waiting: int) -> None:
        self._most_waiting = most_waiting
        self._waiting: deque[_Job] = deque()
        self._thread = ThreadPoolExecutor(1, "echowell-model")
        self._running: asyncio.Task[None] | None = None
        self._expected, self._due = 0, 0.0

    async def alone(self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        return await self.answer(lambda _: [work(*arguments, **keywords)], None, BATCH_SIZE, None)

    async def answer(self, work: Work, request: Any, size: int, options: Any) -> Any:
        """What `work` gives or raises for a request of `size` items. A batch has one set of `options`."""
        if len(self._waiting) >= self._most_waiting:
            raise HTTPException(503, "too many requests are waiting: try again", {"Retry-After": "1"})
        job = _Job(work, request, size, options, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._work_through())
        return await job.answer

    async def _work_through(self) -> None:
        while self._waiting:
            while len(self._waiting) < self._expected and time.monotonic() < self._due:
                await asyncio.sleep(PAUSE)
            jobs = [self._waiting.popleft()]
            room, options = BATCH_SIZE - jobs[0].size, jobs[0].options
            while self._waiting and self._waiting[0].options == options and self._waiting[0].size <= room:
                jobs.append(self._waiting.popleft())
                room -= jobs[-1].size
            started = time.monotonic()
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, _outcomes, jobs)
            self._expected = min(len(jobs) + len(self._waiting), self._most_waiting, BATCH_SIZE)
            self._due = time.monotonic() + min(LONGEST_WAIT, PATIENCE * (time.monotonic() - started))
            for job, outcome in zip(jobs, outcomes, strict=True):
                settle = job.answer.set_exception if isinstance(outcome, Exception) else job.answer.set_result
                if not job.answer.cancelled():
                    settle(outcome)


def _outcomes(jobs: list[_Job]) -> Sequence[Any]:
    """Each job's answer or error. A batch that fails is run again singly, so that only the culprit fails."""
    try:
        return jobs[0].work([job.request for job in jobs])
    except Exception as error:
        return [error] if len(jobs) == 1 else [_outcomes([job])[0] for job in jobs]

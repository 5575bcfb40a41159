"""One piece of work on a worker's thread, as the event loop sees it."""

import asyncio
from contextlib import suppress
from typing import Generic

from dbloupe.gate.worker import T, Work, Worker
from dbloupe.model.deadline import Deadline


class Job(Generic[T]):
    """A wrapped `concurrent.futures.Future` would do, but costs each call two more turns of the loop."""

    _result: T

    def __init__(self, worker: Worker, work: Work[T], deadline: Deadline) -> None:
        self.has_ended = False
        self._error: Exception | None = None
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        worker.submit(lambda: self._perform(worker, work, deadline))

    async def wait(self, seconds: float) -> None:
        """Until it has ended, or for that long."""
        if self.has_ended:
            return
        self._waiter = self._loop.create_future()
        timer = self._loop.call_later(seconds, self._wake)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._result

    def _perform(self, worker: Worker, work: Work[T], deadline: Deadline) -> None:
        try:
            self._result = worker.perform(work, deadline)
        except Exception as error:
            self._error = error
        self.has_ended = True
        # A worker may outlive the event loop.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

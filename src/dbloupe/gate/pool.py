"""Lending a connection's workers to calls, and stopping those that run out of time or are called off."""

import asyncio
from functools import partial
from typing import Any

from dbloupe.config.limits import Limits
from dbloupe.gate.connector import Connector
from dbloupe.gate.job import Job
from dbloupe.gate.slots import Slots
from dbloupe.gate.worker import T, Work, Worker
from dbloupe.model.caller import Identity
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError

# A healthy database stops a query within milliseconds. One that takes longer than this is not waited for.
_STOP_SECONDS = 1.0


class Pool:
    def __init__(self, connector: Connector, limits: Limits, idle_seconds: float, queue_seconds: float) -> None:
        self._limits, self._queue_seconds = limits, queue_seconds
        self._new_worker = partial(Worker, connector, limits.connect_timeout, idle_seconds)
        self._slots = Slots(limits.pool_size)
        # The last one used comes first, so that the others can go idle and close.
        self._idle: list[Worker] = []
        self._stopping: dict[asyncio.Task[None], Worker] = {}

    async def run(self, work: Work[T], deadline: Deadline, caller: Identity) -> T:
        if not self._slots.take_at_once(caller):
            await self._wait_for_slot(deadline, caller)
        worker = self._worker_for(caller)
        job = Job(worker, work, deadline)
        try:
            missed = await self._wait(worker, job, deadline)
        except asyncio.CancelledError:
            self._stop(worker, job, deadline, caller)
            raise
        if missed is None:
            self._idle.append(worker)
            self._slots.release(caller)
            return job.result()
        stopping = self._stop(worker, job, deadline, caller)
        if missed is not deadline:
            raise self._silent_while_connecting()
        await asyncio.shield(stopping)
        raise LoupeError(ErrorKind.TIMEOUT, "the call ran out of time")

    async def close(self) -> None:
        """Returns when every query has been stopped and every session closed, or has had its chance to."""
        workers = [*self._stopping.values(), *self._idle]
        self._retire_idle()
        patience = Deadline(2 * _STOP_SECONDS)
        for worker in workers:
            await asyncio.to_thread(worker.wait_until_ended, patience.seconds_left)

    async def _wait_for_slot(self, deadline: Deadline, caller: Identity) -> None:
        try:
            async with asyncio.timeout(min(self._queue_seconds, deadline.seconds_left)):
                await self._slots.take(caller)
        except TimeoutError:
            message = f"no connection to the database came free (pool_size={self._limits.pool_size})"
            raise LoupeError(ErrorKind.BUSY, message, "Try again when the other calls have ended.") from None

    def _worker_for(self, caller: Identity) -> Worker:
        try:
            return self._idle.pop() if self._idle else self._new_worker()
        except RuntimeError:
            self._slots.release(caller)
            message = "the system lets dbloupe start no more threads: it is short of memory or at its process limit"
            raise LoupeError(ErrorKind.BUSY, message, "Try again when the other calls have ended.") from None

    async def _wait(self, worker: Worker, job: Job[Any], deadline: Deadline) -> Deadline | None:
        """Returns the deadline that passed first, the call's or that for connecting; None if the work ended."""
        while not job.has_ended:
            if (nearest := worker.connecting or deadline).expired:
                return nearest
            # The worker may begin to connect at any time, so never sleep through a whole connect_timeout.
            await job.wait(min(nearest.seconds_left, self._limits.connect_timeout))
        return None

    def _stop(self, worker: Worker, job: Job[Any], deadline: Deadline, caller: Identity) -> asyncio.Task[None]:
        deadline.expire_now()
        worker.interrupt_and_retire()
        stopping = asyncio.create_task(self._free_slot_when_stopped(job, caller))
        self._stopping[stopping] = worker
        stopping.add_done_callback(self._stopping.pop)
        return stopping

    async def _free_slot_when_stopped(self, job: Job[Any], caller: Identity) -> None:
        await job.wait(_STOP_SECONDS)
        if not job.has_ended:
            # What silenced this connection has probably silenced its siblings, and each would cost a timeout.
            self._retire_idle()
        self._slots.release(caller)

    def _retire_idle(self) -> None:
        while self._idle:
            self._idle.pop().retire()

    def _silent_while_connecting(self) -> LoupeError:
        seconds, setting = min((self._limits.connect_timeout, "connect_timeout"), (self._limits.timeout, "timeout"))
        message = f"connecting timed out: the database did not answer within {seconds:g} s ({setting})"
        return LoupeError(ErrorKind.CONNECTION, message, "Check the host, the port and any firewall between.")

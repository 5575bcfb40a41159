"""A thread that owns one session. Drivers block, and several must stay on the thread that opened them."""

import logging
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TypeVar

from dbloupe.engines import Session
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import StaleConnectionError

T = TypeVar("T")
Connect = Callable[[Deadline], Session]
# Work asks for its session when it needs one, so that SQL which the guard refuses never connects.
Work = Callable[[Callable[[], Session]], T]

# A cancel that arrives between two statements is lost, so it is repeated, for about a minute in all.
_PAUSES_BETWEEN_CANCELS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6)

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, connect: Connect, connect_timeout: float, idle_seconds: float) -> None:
        self._connect = connect
        self._connect_timeout = connect_timeout
        self._idle_seconds = idle_seconds
        self._session: Session | None = None
        # Keeps a session from being closed under another thread's cancel.
        self._session_lock = threading.Lock()
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._ended = threading.Event()
        # The time allowed for connecting, while that is what the thread does.
        self.connecting: Deadline | None = None
        # A daemon, so that a driver which never returns cannot keep the process alive.
        threading.Thread(target=self._serve, name="dbloupe-worker", daemon=True).start()

    def submit(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)

    def retire(self) -> None:
        """Close the session and end the thread, once the current job is over."""
        self._jobs.put(None)

    def interrupt_and_retire(self) -> None:
        """The session is never used again, so a late cancel cannot hit someone else's query."""
        self.retire()
        threading.Thread(target=self._cancel_until_ended, name="dbloupe-cancel", daemon=True).start()

    def wait_until_ended(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def perform(self, work: Work[T], deadline: Deadline) -> T:
        """Runs on the worker's own thread."""
        if self._session and not self._session.usable:
            self._disconnect()
        was_pooled = self._session is not None
        try:
            return work(lambda: self._open_session(deadline))
        except StaleConnectionError:
            self._disconnect()
            if not was_pooled:
                raise
        return work(lambda: self._open_session(deadline))

    def _open_session(self, deadline: Deadline) -> Session:
        deadline.check()
        if self._session is None:
            self.connecting = Deadline(min(self._connect_timeout, deadline.seconds_left))
            try:
                self._session = self._connect(self.connecting)
            finally:
                self.connecting = None
            deadline.check()
        self._session.deadline = deadline
        return self._session

    def _serve(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=self._idle_seconds if self._session else None)
            except Empty:
                self._disconnect()
                continue
            if job is None:
                break
            job()
            # The job's result would otherwise stay in memory for as long as the worker idles.
            del job
        self._disconnect()
        self._ended.set()

    def _cancel_until_ended(self) -> None:
        for pause in _PAUSES_BETWEEN_CANCELS:
            with self._session_lock:
                try:
                    if self._session:
                        self._session.cancel()
                except Exception as error:
                    log.warning("could not cancel a query: %s", error)
            if self._ended.wait(pause):
                return

    def _disconnect(self) -> None:
        with self._session_lock:
            session, self._session = self._session, None
        try:
            if session:
                session.close()
        except Exception as error:
            log.debug("could not close a session cleanly: %s", error)

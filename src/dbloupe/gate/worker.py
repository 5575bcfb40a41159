"""A thread that owns one session. Drivers block, and several must stay on the thread that opened them."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from queue import Empty, SimpleQueue
from typing import NamedTuple, TypeVar

from dbloupe.engines import Session, Writer
from dbloupe.gate.connector import Connector
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import StaleConnectionError

T = TypeVar("T")
Open = TypeVar("Open", Session, Writer)


class Lease(NamedTuple):
    """Work asks for a connection when it needs one, so that SQL which the guard refuses never connects."""

    session: Callable[[], Session]
    # Closes the session first, so that a worker never holds more than one connection.
    writer: Callable[[], AbstractContextManager[Writer]]


Work = Callable[[Lease], T]

# A cancel that arrives between two statements is lost, so it is repeated, for about a minute in all.
_PAUSES_BETWEEN_CANCELS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6)

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, connector: Connector, connect_timeout: float, idle_seconds: float) -> None:
        self._connector = connector
        self._connect_timeout = connect_timeout
        self._idle_seconds = idle_seconds
        self._session: Session | Writer | None = None
        self._may_repeat = False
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
        try:
            threading.Thread(target=self._cancel_until_ended, name="dbloupe-cancel", daemon=True).start()
        except RuntimeError as error:
            # The work still ends at its deadline, and the pool must go on to free its place.
            log.warning("could not cancel a query: %s", error)

    def wait_until_ended(self, seconds: float) -> None:
        self._ended.wait(seconds)

    def perform(self, work: Work[T], deadline: Deadline) -> T:
        """Runs on the worker's own thread."""
        if isinstance(self._session, Session) and not self._session.usable:
            self._disconnect()
        self._may_repeat = self._session is not None
        lease = Lease(lambda: self._open_session(deadline), lambda: self._open_writer(deadline))
        try:
            return work(lease)
        except StaleConnectionError:
            self._disconnect()
            if not self._may_repeat:
                raise
        return work(lease)

    def _open_session(self, deadline: Deadline) -> Session:
        deadline.check()
        session = self._session if isinstance(self._session, Session) else self._open(self._connector.connect, deadline)
        session.deadline = deadline
        return session

    @contextmanager
    def _open_writer(self, deadline: Deadline) -> Iterator[Writer]:
        deadline.check()
        self._may_repeat = False
        self._disconnect()
        try:
            writer = self._open(self._connector.connect_writer, deadline)
            writer.deadline = deadline
            yield writer
        finally:
            self._disconnect()

    def _open(self, connect: Callable[[Deadline], Open], deadline: Deadline) -> Open:
        self.connecting = Deadline(min(self._connect_timeout, deadline.seconds_left))
        try:
            self._session = opened = connect(self.connecting)
        finally:
            self.connecting = None
        deadline.check()
        return opened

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

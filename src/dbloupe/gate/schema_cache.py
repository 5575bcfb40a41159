"""A whole catalogue, kept between calls for the tools that need all of it."""

import gc
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from dbloupe.model.catalog import Table, TableDetail
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError

T = TypeVar("T")


class Source(Protocol):
    @property
    def seconds_left(self) -> float: ...

    def tables(self) -> Sequence[Table]: ...

    def outlines(self, tables: Sequence[Table]) -> Sequence[TableDetail]: ...

    def fingerprint(self, *, thorough: bool) -> object: ...


class Snapshot:
    """Columns and outgoing keys only. Partitions and internal storage are left out."""

    def __init__(self, tables: Sequence[TableDetail]) -> None:
        self.tables = tables
        self._derived: dict[object, Any] = {}
        self._lock = threading.Lock()

    def derived(self, make: Callable[[Sequence[TableDetail]], T]) -> T:
        """What `make` builds from the tables, built once."""
        with self._lock:
            if make not in self._derived:
                with _collector_paused():
                    self._derived[make] = make(self.tables)
            built: T = self._derived[make]
            return built


class SchemaCache:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._quick: object = None
        self._thorough: object = None
        self._trusted = Deadline(0)

    def forget(self) -> None:
        """For DDL of our own, which not every engine's fingerprint shows."""
        self._quick = object()

    def snapshot(self, source: Source) -> Snapshot:
        """Calls that arrive together share one load."""
        if not self._lock.acquire(timeout=source.seconds_left):
            raise LoupeError(ErrorKind.TIMEOUT, "the call ran out of time while another was reading the catalogue")
        try:
            # Both are taken before the load, so that a change during it is noticed next time.
            quick = source.fingerprint(thorough=False)
            if self._snapshot and quick == self._quick and not self._trusted.expired:
                return self._snapshot
            trusted, thorough = Deadline(self._seconds), source.fingerprint(thorough=True)
            if not self._snapshot or thorough is None or (quick, thorough) != (self._quick, self._thorough):
                self._snapshot = None
                self._snapshot = _load(source)
            self._quick, self._thorough, self._trusted = quick, thorough, trusted
            return self._snapshot
        finally:
            self._lock.release()


def _load(source: Source) -> Snapshot:
    with _collector_paused():
        tables = [table for table in source.tables() if not table.part_of]
        return Snapshot([outline for outline in source.outlines(tables) if outline.columns])


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Python would walk a growing catalogue again and again for garbage that is not there."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()

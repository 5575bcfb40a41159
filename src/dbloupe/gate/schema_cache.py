"""A whole catalogue, kept between calls for the tools that need all of it."""

import gc
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from cachetools import TTLCache

from dbloupe.model.catalog import Table, TableDetail
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError

T = TypeVar("T")

_IDLE_SECONDS = 24 * 3600
# With its share of the search index, by the memory figures in docs/performance.md.
_BYTES_PER_COLUMN = 800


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


class SchemaCaches:
    """One for each view of a database, as rules and tenants make them. Those that were used last are kept."""

    def __init__(self, seconds: float, max_bytes: int) -> None:
        self._seconds, self._max_bytes = seconds, max_bytes
        self._lock = threading.Lock()
        self._caches: TTLCache[Hashable, _SchemaCache] = TTLCache(max_bytes, _IDLE_SECONDS, getsizeof=self._size_of)

    def snapshot(self, view: Hashable, source: Source) -> Snapshot:
        with self._lock:
            cache = self._caches.setdefault(view, _SchemaCache(self._seconds))
        snapshot = cache.snapshot(source)
        with self._lock:
            self._caches[view] = cache
        return snapshot

    def forget(self) -> None:
        """For DDL of our own, which not every engine's fingerprint shows."""
        with self._lock:
            self._caches.clear()

    def _size_of(self, cache: "_SchemaCache") -> int:
        """One that passes the bound by itself is still kept, alone: search cannot work without it."""
        return min(self._max_bytes, (cache.columns + 1) * _BYTES_PER_COLUMN)


class _SchemaCache:
    def __init__(self, seconds: float) -> None:
        self.columns = 0
        self._seconds = seconds
        self._lock = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._quick: object = None
        self._thorough: object = None
        self._trusted = Deadline(0)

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
                self.columns = sum(len(table.columns) for table in self._snapshot.tables)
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

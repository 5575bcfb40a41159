"""Results that are reused for cache_seconds. It lives on the event loop, and needs no lock."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from cachetools import TTLCache
from msgspec.structs import replace

from dbloupe.model.results import Rows
from dbloupe.model.values import json_size

# What the age adds to a reply, at most.
AGE_BYTES = 24
# Roughly what Python spends on an object and on an entry, beyond their text.
_OBJECT_BYTES, _ENTRY_BYTES = 60, 1000

Run = Callable[[], Coroutine[Any, Any, Rows]]


class ResultCache:
    def __init__(self, seconds: float, max_bytes: int) -> None:
        self._kept: TTLCache[Hashable, tuple[float, Rows]] = TTLCache(max_bytes, seconds, getsizeof=_size_of)
        self._running: dict[Hashable, asyncio.Task[Rows]] = {}
        self._waiting: Counter[asyncio.Task[Rows]] = Counter()

    async def rows(self, key: Hashable, run: Run) -> Rows:
        if kept := self._kept.get(key):
            return replace(kept[1], age_seconds=round(time.monotonic() - kept[0], 1))
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._run_and_keep(key, run))
        task = self._running[key]
        self._waiting[task] += 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiting[task] -= 1
            # The query goes on for as long as anyone wants it.
            if not self._waiting[task]:
                del self._waiting[task]
                task.cancel()
                if self._running.get(key) is task:
                    del self._running[key]

    def clear(self) -> None:
        """A query that is under way may have read the old rows, so it is neither joined nor kept."""
        self._kept.clear()
        self._running.clear()

    async def _run_and_keep(self, key: Hashable, run: Run) -> Rows:
        entry = time.monotonic(), await run()
        if self._running.get(key) is asyncio.current_task() and _size_of(entry) <= self._kept.maxsize:
            self._kept[key] = entry
        return entry[1]


def _size_of(entry: tuple[float, Rows]) -> int:
    rows = entry[1]
    return _ENTRY_BYTES + json_size(rows) + _OBJECT_BYTES * rows.row_count * (len(rows.columns) + 1)

"""Sharing a pool's places among callers, so that none can starve the rest."""

import asyncio
from collections import Counter, deque

from dbloupe.model.caller import Identity


class Slots:
    def __init__(self, size: int) -> None:
        self._size = size
        self._held: Counter[Identity] = Counter()
        # In the order of their turns.
        self._waiting: dict[Identity, deque[asyncio.Future[None]]] = {}

    def take_at_once(self, caller: Identity) -> bool:
        is_free = not self._waiting and self._held.total() < self._size and self._may_take(caller)
        if is_free:
            self._held[caller] += 1
        return is_free

    async def take(self, caller: Identity) -> None:
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(caller, deque()).append(granted)
        self._hand_out()
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.release(caller)
            raise

    def release(self, caller: Identity) -> None:
        self._held[caller] -= 1
        if not self._held[caller]:
            del self._held[caller]
        self._hand_out()

    def _hand_out(self) -> None:
        while self._held.total() < self._size and (callers := list(filter(self._may_take, self._waiting))):
            caller = min(callers, key=self._held.__getitem__)
            queue = self._waiting.pop(caller)
            if not (granted := queue.popleft()).done():
                granted.set_result(None)
                self._held[caller] += 1
            if queue:
                self._waiting[caller] = queue

    def _may_take(self, caller: Identity) -> bool:
        """The last place is kept for others, or one person's slow queries would shut them all out."""
        return not caller.is_individual or self._held[caller] < max(1, self._size - 1)

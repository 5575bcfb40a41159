"""The moment by which a call must have ended."""

import math
import time

from dbloupe.model.errors import ErrorKind, LoupeError


class Deadline:
    """Shared by the thread that does the work and the one that may call it off."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    @property
    def milliseconds_left(self) -> int:
        """Never 0, which databases take for "no limit"."""
        return max(1, math.ceil(self.seconds_left * 1000))

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self._end

    def expire_now(self) -> None:
        self._end = min(self._end, time.monotonic())

    def check(self) -> None:
        if self.expired:
            raise LoupeError(ErrorKind.TIMEOUT, "the call ran out of time")

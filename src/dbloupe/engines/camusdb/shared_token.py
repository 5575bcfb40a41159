"""The one token that all sessions of a connection share, since the server allows only 20 logins a minute."""

import threading
from collections.abc import Callable

from dbloupe.config.redaction import keep_secret
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError

# A token cannot be extended, so a new one is fetched while the old one still has a fifth of its life.
_USEFUL_SHARE = 0.8

# Gives a token and, if the server states it, the seconds that it lasts.
LogIn = Callable[[], tuple[str, float | None]]


class SharedToken:
    def __init__(self, default_lifetime: float) -> None:
        self._default_lifetime = default_lifetime
        self._lock = threading.Lock()
        self._token = ""
        self._renewal = Deadline(0)

    def get(self, log_in: LogIn, deadline: Deadline, refused: str | None = None) -> str:
        """Logs in unless there is a young token other than the `refused` one, as when another session was quicker."""
        if not self._lock.acquire(timeout=deadline.seconds_left):
            raise LoupeError(ErrorKind.TIMEOUT, "the call ran out of time while another was logging in")
        try:
            if self._token == refused:
                self._renewal = Deadline(0)
            if self._renewal.expired:
                token, lifetime = log_in()
                self._token = keep_secret(token)
                self._renewal = Deadline((lifetime or self._default_lifetime) * _USEFUL_SHARE)
            return self._token
        finally:
            self._lock.release()

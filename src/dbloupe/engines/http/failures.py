"""The kind of an HTTP request's failure."""

import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError

_DETAIL_CHARS = 300
_BY_STATUS = {
    403: (ErrorKind.PERMISSION, "Check what the token or account may do."),
    404: (ErrorKind.CONNECTION, "Check the URL and the database's name."),
    408: (ErrorKind.TIMEOUT, "Try again."),
    413: (ErrorKind.INVALID_ARGUMENT, "Shorten the statement or its params."),
    504: (ErrorKind.TIMEOUT, "Narrow the query or look at it with explain."),
}


class UnreachableError(LoupeError):
    """No connection was made, so nothing was sent and another host may be tried."""

    def __init__(self, message: str, suggestion: str) -> None:
        super().__init__(ErrorKind.CONNECTION, message, suggestion)


class RateLimitedError(LoupeError):
    def __init__(self, message: str, retry_after: float | None) -> None:
        when = "later" if retry_after is None else f"in {math.ceil(retry_after)} s"
        super().__init__(ErrorKind.BUSY, message, f"Try again {when}.")
        self.retry_after = retry_after


@dataclass(frozen=True, slots=True)
class Rejection:
    """A reply whose status is not 2xx. An engine reads its own errors from `body`, and leaves the rest to `error`."""

    status: int
    body: bytes
    retry_after: float | None = None

    def error(self, detail: str | None = None) -> LoupeError:
        """By the status alone. `detail` is the server's own message; by default the body, unless it is a page."""
        if detail is None:
            text = " ".join(self.body.decode(errors="replace").split())
            detail = "" if text.startswith("<") else text[:_DETAIL_CHARS]
        message = f"the database answered HTTP {self.status}" + (f": {detail}" if detail else "")
        if self.status == 401:
            return LoginRefusedError(message, "Check the token or password, and that it has not expired.")
        if self.status == 429:
            return RateLimitedError(message, self.retry_after)
        if self.status in _BY_STATUS:
            kind, suggestion = _BY_STATUS[self.status]
            return LoupeError(kind, message, suggestion)
        if self.status < 400:
            message = f"the database answered with a redirect (HTTP {self.status}), which is never followed"
            return LoupeError(ErrorKind.CONNECTION, message, "Put the address that it now has in the URL.")
        if self.status >= 500:
            return LoupeError(ErrorKind.CONNECTION, message, "The service is in trouble. Try again later.")
        return LoupeError(ErrorKind.QUERY_FAILED, message)


def advice_for_no_answer(error: BaseException) -> str:
    """By OpenSSL's own words, which are all that a library's error keeps of its cause."""
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "Check the host's name. For a private certificate authority, set the URL option ca_file."
    if re.search("SSL|_ssl", str(error)):
        return "If the server has no TLS, set the URL option tls=false."
    return "Check the host, the port, the option tls and any firewall between."


def malformed(reason: object) -> LoupeError:
    """For a reply that came with a good status, but is not what the protocol promises or is not all there."""
    message = f"the database's reply is incomplete or malformed ({reason})"
    return LoupeError(ErrorKind.CONNECTION, message, "Try again. If it stays so, check the URL and any proxy between.")


def seconds_to_wait(retry_after: str) -> float | None:
    """The Retry-After header holds either seconds or a date."""
    if retry_after.isdecimal() and len(retry_after) < 10:
        return int(retry_after)
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None

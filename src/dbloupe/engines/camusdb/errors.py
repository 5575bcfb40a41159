"""The kind of each CamusDB error. The code decides, since many an ordinary error comes as HTTP 500."""

import msgspec

from dbloupe.engines.http.failures import RateLimitedError, Rejection
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError

_NO_TABLE = (ErrorKind.UNKNOWN_TABLE, "list_objects shows the tables. Write database.table for another database's.")
_PASSING = (ErrorKind.BUSY, "Try again in a moment.")
_BY_CODE: dict[str, tuple[ErrorKind, str | None]] = {
    "CADB0010": (ErrorKind.UNKNOWN_TABLE, "Write database.table; list_objects with kind=databases shows the names."),
    "CADB0011": _NO_TABLE,
    "CADB0404": (ErrorKind.UNKNOWN_COLUMN, "describe_tables shows the columns."),
    "CADB0406": (ErrorKind.SYNTAX, "A reserved word needs `backticks` to be a name, and a column's alias needs AS."),
    "CADB0413": (ErrorKind.INVALID_ARGUMENT, "Nest the statement less deeply."),
    "CADB0502": _PASSING,
    "CADB0503": _PASSING,
    "CADB0504": _PASSING,
    "CADB0505": _PASSING,
    "CADB0509": (ErrorKind.UNKNOWN_OUTCOME, "The cluster has yet to settle the commit. Check before trying again."),
    "CADB0517": (ErrorKind.PERMISSION, "The owner can allow reading with GRANT SELECT ON database.* TO user."),
    "CADB0519": (
        ErrorKind.CONNECTION,
        "Take tls=false out of the URL and use the server's HTTPS port. "
        "Behind a proxy that ends TLS, run the server with require_tls_when_auth_enabled: false.",
    ),
    "CADB0523": _NO_TABLE,
    "CADB0557": (ErrorKind.INVALID_ARGUMENT, "Shorten the statement; long values can go in params."),
    "CADB0558": _PASSING,
}
# "Invalid input" and "wrong kind of statement": all that the server says when it turns a write away.
TURNED_AWAY = frozenset({"CADB0400", "CADB0407"})


class Outcome(msgspec.Struct, rename="camel"):
    """What every reply of the server holds."""

    status: str
    code: str | None = None
    message: str | None = None

    def check(self) -> None:
        if self.status != "ok":
            raise self.error()

    def error(self, retry_after: float | None = None) -> LoupeError:
        message = f"{self.message or 'the request failed'} [{self.code or 'no code'}]"
        if self.code == "CADB0516":
            advice = (
                "Check the user name and password. With no user in the URL, the password is taken for a ready-made "
                "token, which lasts 15 minutes by default."
            )
            return LoginRefusedError(message, advice)
        if self.code == "CADB0518":
            # The server counts logins by the minute.
            return RateLimitedError(message, 60 if retry_after is None else retry_after)
        return ServerError(self.code, message)


class ServerError(LoupeError):
    def __init__(self, code: str | None, message: str) -> None:
        kind, suggestion = _BY_CODE.get(code or "", (ErrorKind.QUERY_FAILED, None))
        super().__init__(kind, message, suggestion)
        self.code = code


def read_rejection(rejection: Rejection) -> LoupeError:
    try:
        outcome = msgspec.json.decode(rejection.body, type=Outcome)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return rejection.error()
    is_own = (outcome.code or "").startswith("CADB")
    return outcome.error(rejection.retry_after) if is_own else rejection.error(outcome.message)

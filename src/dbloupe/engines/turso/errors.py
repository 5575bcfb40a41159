"""The kind of a Hrana server's error."""

import re
from contextlib import suppress

import msgspec

from dbloupe.engines.http.failures import Rejection
from dbloupe.engines.sqlite.errors import error_from_message
from dbloupe.engines.turso.hrana import Failure
from dbloupe.model.errors import ErrorKind, LoupeError

# What servers put before SQLite's own words.
_PREAMBLE = re.compile(r"(SQLite error|SQL input error|SQL string could not be parsed|Parse error|Runtime error): ")
# A cursor reports this as a fault of the server's own, with HTTP 500.
_UNPARSED = re.compile(r"Internal Error: `(SQL string could not be parsed: .*)`", re.DOTALL)
_NEEDS_WRITING = re.compile(r"have write permission", re.IGNORECASE)
_BY_CODE = {
    "ARGS_INVALID": (ErrorKind.INVALID_ARGUMENT, "Write :name, and give name in params."),
    "BLOCKED": (ErrorKind.PERMISSION, "The owner can check the plan's quota and whether reads are blocked."),
    "RESPONSE_TOO_LARGE": (ErrorKind.QUERY_FAILED, "Add a LIMIT, or leave out the largest columns."),
    "SQL_MANY_STATEMENTS": (ErrorKind.REFUSED, "Send one statement in each call."),
    "SQLITE_BUSY": (ErrorKind.BUSY, "Try again."),
    "TRANSACTION_BUSY": (ErrorKind.BUSY, "Try again."),
    "TRANSACTION_TIMEOUT": (ErrorKind.TIMEOUT, "This limit is the server's own. Narrow the query."),
}


class NoSuchRouteError(LoupeError):
    """HTTP 404: either the database or this version of the protocol is not there."""


class _Body(msgspec.Struct):
    error: str | None = None
    message: str | None = None
    code: str | None = None


def error_from_failure(failure: Failure) -> LoupeError:
    preamble = _PREAMBLE.match(failure.message)
    message = failure.message[preamble.end() :] if preamble else failure.message
    if failure.code == "BLOCKED" and _NEEDS_WRITING.search(message):
        return _taken_for_a_write(message)
    if failure.code in _BY_CODE:
        kind, suggestion = _BY_CODE[failure.code]
        return LoupeError(kind, message, suggestion)
    if failure.code == "SQL_PARSE_ERROR":
        return LoupeError(ErrorKind.REFUSED if message.startswith("unsupported") else ErrorKind.SYNTAX, message)
    return error_from_message(message)


def read_rejection(rejection: Rejection) -> LoupeError:
    body = _Body()
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        body = msgspec.json.decode(rejection.body, type=_Body)
    detail = body.error or body.message or ""
    if unparsed := _UNPARSED.fullmatch(detail):
        return error_from_failure(Failure(unparsed[1], "SQL_PARSE_ERROR"))
    if rejection.status == 403 and _NEEDS_WRITING.search(detail):
        return _taken_for_a_write(detail)
    if rejection.status == 400 and body.code in _BY_CODE:
        return error_from_failure(Failure(detail, body.code))
    error = rejection.error(detail or None)
    return NoSuchRouteError(error.kind, error.message, error.suggestion) if rejection.status == 404 else error


def _taken_for_a_write(message: str) -> LoupeError:
    advice = "The server counts some reading pragmas as writes. For PRAGMA name(x), write SELECT * FROM pragma_name(x)."
    return LoupeError(ErrorKind.REFUSED, message, advice)

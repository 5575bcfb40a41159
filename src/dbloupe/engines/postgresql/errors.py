"""PostgreSQL's errors, as dbloupe's."""

import psycopg
from psycopg.pq import DiagnosticField
from psycopg.pq.abc import PGresult

from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError

# By SQLSTATE, or else by its class.
_KINDS = {
    "42601": ErrorKind.SYNTAX,
    "42P01": ErrorKind.UNKNOWN_TABLE,
    "3F000": ErrorKind.UNKNOWN_TABLE,
    "42703": ErrorKind.UNKNOWN_COLUMN,
    "42501": ErrorKind.PERMISSION,
    "57014": ErrorKind.TIMEOUT,
    "55P03": ErrorKind.BUSY,
    "53300": ErrorKind.BUSY,
    "25": ErrorKind.REFUSED,
    "2D": ErrorKind.REFUSED,
}


class UntypedParameterError(LoupeError):
    """Nothing in the statement says what type a parameter has."""


def query_error(result: PGresult) -> LoupeError:
    def field(which: DiagnosticField) -> str:
        return (result.error_field(which) or b"").decode(errors="replace")

    state, routine = field(DiagnosticField.SQLSTATE), field(DiagnosticField.SOURCE_FUNCTION)
    message = "; ".join(filter(None, (field(DiagnosticField.MESSAGE_PRIMARY), field(DiagnosticField.MESSAGE_DETAIL))))
    if not state or field(DiagnosticField.SEVERITY_NONLOCALIZED) in {"FATAL", "PANIC"}:
        return connection_lost(message or result.get_error_message())
    if state in {"42P18", "42P08"}:
        return UntypedParameterError(ErrorKind.INVALID_ARGUMENT, message, "Give it a type, as in CAST(:name AS date).")
    if state == "42P02" or (state == "08P01" and routine == "exec_bind_message"):
        return LoupeError(ErrorKind.INVALID_ARGUMENT, message, "Write placeholders as :name, and give name in params.")
    # A second statement is reported as a syntax error, in the server's language; only the routine tells them apart.
    if state == "42601" and routine == "exec_parse_message":
        return LoupeError(ErrorKind.REFUSED, message)
    kind = _KINDS.get(state) or _KINDS.get(state[:2], ErrorKind.QUERY_FAILED)
    return LoupeError(kind, message, field(DiagnosticField.MESSAGE_HINT) or None)


def connection_lost(cause: str) -> LoupeError:
    return LoupeError(ErrorKind.CONNECTION, f"the connection to PostgreSQL was lost: {_one_line(cause)}", "Try again.")


def connect_error(error: psycopg.Error) -> LoupeError:
    """libpq gives no SQLSTATE for a failed login, so the text is all there is to go by."""
    message = _one_line(str(error).partition("Multiple connection attempts failed")[0])
    message = "cannot connect to PostgreSQL: " + message.removeprefix("connection failed: ")
    if "authentication failed" in message or "no password supplied" in message:
        return LoginRefusedError(message)
    if isinstance(error, psycopg.errors.ConnectionTimeout):
        return LoupeError(ErrorKind.CONNECTION, "connecting timed out: PostgreSQL did not answer (connect_timeout)")
    return LoupeError(ErrorKind.CONNECTION, message)


def _one_line(text: str) -> str:
    return " ".join(text.split())

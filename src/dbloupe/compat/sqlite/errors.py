"""Failures, which this original gives as ordinary results."""

from collections.abc import Mapping

from dbloupe.guard.refusal import RefusalError
from dbloupe.guard.shape import OTHER_STATEMENTS
from dbloupe.model.errors import ErrorKind, LoupeError

_TYPES = {
    ErrorKind.UNKNOWN_TABLE: "TableNotFoundError",
    ErrorKind.UNKNOWN_COLUMN: "ColumnNotFoundError",
    ErrorKind.SYNTAX: "SyntaxError",
    ErrorKind.CONNECTION: "ConnectionError",
    ErrorKind.REFUSED: "ReadOnlyViolationError",
}
_SUGGESTIONS = {
    "DisallowedQueryError": "Send one SELECT, WITH, EXPLAIN or reading PRAGMA. Nothing can be changed here.",
    "ReadOnlyViolationError": "The database is open for reading only.",
    "TableNotFoundError": "Call list_tables to see the tables.",
    "ColumnNotFoundError": "Call describe_table to see a table's columns.",
    "SyntaxError": "Check the statement against SQLite's SQL.",
    "DatabaseConfigError": "Give db_path, or start with --db-path or SQLITE_DB_PATH. --allow-dir adds folders.",
    "DatabaseNotFoundError": "Check the path. A missing database is never created.",
    "ValidationError": "Correct the argument.",
    "ConnectionError": "Check that the file is a SQLite database that this user may read.",
    "ExecutionError": "Check the statement and its params. If the file was locked, try again.",
}
_OF_THE_FILE = frozenset({"DatabaseConfigError", "DatabaseNotFoundError", "ConnectionError"})
_LONGEST_ECHO = 100_000


def typed(error_type: str, message: str) -> LoupeError:
    error = LoupeError(ErrorKind.INVALID_ARGUMENT, message)
    error.code = error_type
    return error


def disallowed(error: LoupeError) -> LoupeError:
    """For whatever the guard turns away."""
    if isinstance(error, RefusalError) and error.subject in OTHER_STATEMENTS:
        return typed("DisallowedQueryError", f"Forbidden modification keyword '{error.subject}': only reads can run.")
    return typed("DisallowedQueryError", error.message)


def as_result(error: LoupeError, given: Mapping[str, object]) -> dict[str, object]:
    if isinstance(error, RefusalError):
        error = disallowed(error)
    is_bad_argument = error.kind is ErrorKind.INVALID_ARGUMENT
    error_type = error.code or _TYPES.get(error.kind, "ValidationError" if is_bad_argument else "ExecutionError")
    query = given.get("query")
    echo = {"query": query[:_LONGEST_ECHO]} if isinstance(query, str) and error_type not in _OF_THE_FILE else {}
    told = {"success": False, "error_type": error_type, "message": error.message}
    return told | echo | {"suggestion": _SUGGESTIONS[error_type]}

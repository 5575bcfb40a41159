"""The kind of an error, from SQLite's message. Servers that run SQLite pass on the same words."""

import re

from dbloupe.model.errors import ErrorKind, LoupeError

_KINDS = {
    r"syntax error|unrecognized token|incomplete input": ErrorKind.SYNTAX,
    r"no such table\b(?!-)|unknown database": ErrorKind.UNKNOWN_TABLE,
    r"no such column|column not present in both": ErrorKind.UNKNOWN_COLUMN,
    r"not authorized|authorization denied|is prohibited|readonly database|one statement at a time": ErrorKind.REFUSED,
    r"too many attached databases": ErrorKind.REFUSED,
    r"database (table |schema )?is locked": ErrorKind.BUSY,
    r"^interrupted": ErrorKind.TIMEOUT,
}


def error_from_message(message: str) -> LoupeError:
    # The earliest match wins, since what follows may be the user's own text.
    found = [(match.start(), kind) for pattern, kind in _KINDS.items() if (match := re.search(pattern, message))]
    return LoupeError(min(found)[1] if found else ErrorKind.QUERY_FAILED, message)

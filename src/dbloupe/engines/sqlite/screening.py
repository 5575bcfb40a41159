"""What the local SQLite can tell about a statement that is meant for a remote one, before any of it is sent."""

import re
import sqlite3
from contextlib import closing
from enum import Enum, auto
from itertools import islice

from dbloupe.engines.sqlite.dialect import DIALECT
from dbloupe.engines.sqlite.lock import lock_down
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Statement

_EXPLAIN = ("EXPLAIN", "QUERY", "PLAN")
_PLACEHOLDER = re.compile(r"\?|(?<!:)[:@$#]\w")


class Verdict(Enum):
    # One of the pragmas that only read.
    PRAGMA = auto()
    # It is compiled and never run.
    EXPLAIN = auto()
    # Only the server, which knows the tables, can say what it does.
    UNPROVEN = auto()


def screen(statement: Statement) -> Verdict:
    """Refuses what would do its harm even while the server was only asked about it."""
    sql = statement.render()
    if "\0" in sql or holds_second_statement(sql):
        raise LoupeError(ErrorKind.REFUSED, "the SQL holds more than one statement", "Send one in each call.")
    _check_placeholders(statement)
    opening = [token[0].upper() for token in islice(DIALECT.lexicon.tokens(sql), len(_EXPLAIN) + 1)]
    if next((word for word in opening if word not in _EXPLAIN), None) == "PRAGMA":
        _check_pragma(sql)
        return Verdict.PRAGMA
    return Verdict.EXPLAIN if opening[:1] == ["EXPLAIN"] else Verdict.UNPROVEN


def holds_second_statement(sql: str) -> bool:
    """By SQLite's own reading and not the guard's, so that one mistake cannot open both locks."""
    return any(sqlite3.complete_statement(sql[: found.end()]) for found in re.finditer(";+", sql.rstrip("; \r\n")))


def _check_placeholders(statement: Statement) -> None:
    """Left in, one would read as NULL or take the value of another."""
    for piece in statement.pieces:
        symbols = (token for token in DIALECT.lexicon.tokens(piece) if token.lastgroup == "symbol")
        if any(_PLACEHOLDER.match(piece, symbol.start()) for symbol in symbols):
            message = "the SQL has a placeholder with no value"
            raise LoupeError(ErrorKind.INVALID_ARGUMENT, message, "Write :name, and give name in params.")


def _check_pragma(sql: str) -> None:
    """Many pragmas act while they are compiled, even under EXPLAIN. So an empty local database tries it first."""
    with closing(sqlite3.connect(":memory:")) as database:
        lock_down(database)
        try:
            database.execute(sql)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_AUTH:
                raise LoupeError(ErrorKind.REFUSED, "this PRAGMA does more than read") from None

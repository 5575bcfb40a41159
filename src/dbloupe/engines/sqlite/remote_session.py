"""A session with a SQLite that runs behind HTTP and has no read-only mode."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

from dbloupe.engines.contract import Session
from dbloupe.engines.http.client import HttpClient
from dbloupe.engines.sqlite.plans import explain
from dbloupe.engines.sqlite.screening import Verdict, screen
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError, StaleConnectionError
from dbloupe.model.results import Cursor, Plan
from dbloupe.model.statement import Statement
from dbloupe.model.values import json_text

Stored: TypeAlias = int | float | str | bytes | None


class RemoteSession(Session):
    def __init__(self, http: HttpClient) -> None:
        self._http = http
        try:
            self._greet()
        except LoupeError:
            http.close()
            raise

    @abstractmethod
    def _greet(self) -> None:
        """Make a first request, so that a refused token is met while another can still be looked for."""

    @abstractmethod
    def _prove_read_only(self, statement: Statement) -> None:
        """Have the server compile the statement without running it, and refuse all but a read."""

    @abstractmethod
    def _run(self, statement: Statement, *, is_pragma: bool = False) -> AbstractContextManager[Cursor]: ...

    @abstractmethod
    def all_or_nothing(self, statements: Sequence[Statement], *, keep: bool) -> list[Cursor]:
        """For the writer alone. No lock applies."""

    @contextmanager
    def read(self, statement: Statement, enough_rows: int | None = None) -> Iterator[Cursor]:
        verdict = screen(statement)
        with _renewing_the_token():
            if verdict is Verdict.UNPROVEN:
                self._prove_read_only(statement)
            with self._run(statement, is_pragma=verdict is Verdict.PRAGMA) as cursor:
                yield cursor

    def fetch(self, sql: str, *values: object) -> list[Any]:
        """The engine's own SQL is spared the request for a proof."""
        with _renewing_the_token(), self._run(Statement.of(sql, *values)) as cursor:
            return list(cursor.rows)

    def explain(self, statement: Statement, *, analyze: bool, mode: str | None) -> Plan:
        return explain(self, statement, analyze=analyze)

    def cancel(self) -> None:
        self._http.cancel()

    def close(self) -> None:
        self._http.close()

    @property
    def usable(self) -> bool:
        return self._http.usable


def as_stored(value: object) -> Stored:
    """A parameter as one of SQLite's five types, the same as for a local file."""
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            message = "a number in params does not fit in SQLite's 64-bit integer"
            raise LoupeError(ErrorKind.INVALID_ARGUMENT, message, "Pass it as a string.")
        return int(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, "a number in params is not finite", "In SQL, infinity is 9e999.")
    return value if isinstance(value, float | str | bytes | None) else json_text(value)


@contextmanager
def _renewing_the_token() -> Iterator[None]:
    """A token that was good has expired. The gate then connects afresh, which asks the password's source again."""
    try:
        yield
    except LoginRefusedError as error:
        raise StaleConnectionError(error.message) from None

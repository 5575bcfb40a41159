"""Statements on one D1 database. D1 runs whatever it is sent, so each is first sent under EXPLAIN."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from dbloupe.engines.contract import Login
from dbloupe.engines.d1.allowance import Allowance
from dbloupe.engines.d1.catalog import D1Catalog
from dbloupe.engines.d1.replies import ENVELOPE, error_from_problems, read_rejection
from dbloupe.engines.d1.values import cursor_of, query_of
from dbloupe.engines.http.address import Address
from dbloupe.engines.http.client import HttpClient
from dbloupe.engines.http.failures import RateLimitedError, Rejection, malformed
from dbloupe.engines.sqlite.bytecode import Program, more_than_a_read
from dbloupe.engines.sqlite.remote_session import RemoteSession
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.results import Cursor
from dbloupe.model.statement import Statement

# The one table on D1 that writes when it is read: it runs ANALYZE.
_WRITING_TABLE = Statement.of("EXPLAIN SELECT * FROM pragma_optimize")
_CHANGED = "D1 reports that this statement changed the database. Do not run it again, and tell the owner."


class D1Session(RemoteSession):
    def __init__(self, address: Address, database: str, allowance: Allowance, login: Login) -> None:
        self.deadline = login.deadline
        self.catalog = D1Catalog(self, self._batch)
        # The other route, /query, loses repeated column names and the columns of an empty result.
        self._path = f"/d1/database/{database}/raw"
        self._allowance = allowance
        self._token = login.password
        super().__init__(HttpClient(address, login, read_rejection))

    def all_or_nothing(self, statements: Sequence[Statement], *, keep: bool) -> list[Cursor]:
        assert keep, "D1 declares that it has no dry run"
        return self._batch(statements)

    def _greet(self) -> None:
        self._batch([Statement.of("SELECT 1")])

    def _prove_read_only(self, statement: Statement) -> None:
        explained = statement.with_prefix("EXPLAIN ")
        program = Program(*self._batch([explained]))
        program.check_only_reads()
        if program.virtual_tables and self._opens_the_writing_table(explained):
            raise more_than_a_read()

    def _opens_the_writing_table(self, explained: Statement) -> bool:
        """A view may hide its name. But two programs that are compiled together give it the same address."""
        try:
            program, writer = map(Program, self._batch([explained, _WRITING_TABLE]))
        except LoupeError as error:
            # The statement has just compiled by itself, so it is that table which this D1 does not offer.
            if error.kind not in {ErrorKind.REFUSED, ErrorKind.UNKNOWN_TABLE}:
                raise
            return False
        return bool(program.virtual_tables & writer.virtual_tables)

    def _run(self, statement: Statement, *, is_pragma: bool = False) -> AbstractContextManager[Cursor]:
        return nullcontext(self._batch([statement])[0])

    def _batch(self, statements: Sequence[Statement]) -> list[Cursor]:
        queries = [query_of(statement) for statement in statements]
        body = queries[0] if len(queries) == 1 else {"batch": queries}
        self._allowance.spend()
        try:
            reply = self._http.json(self._path, body, ENVELOPE, self.deadline, token=self._token)
        except RateLimitedError as error:
            self._allowance.pause(error.retry_after)
            raise
        if reply.errors:
            raise error_from_problems(reply.errors, Rejection(200, b""))
        results = reply.result or []
        if not reply.success or len(results) != len(queries) or not all(result.success for result in results):
            raise malformed("it does not hold one good result for each statement")
        return [
            cursor_of(result.results.columns, result.results.rows, [_CHANGED] if result.meta.changed_db else [])
            for result in results
        ]

"""One connection to MySQL or MariaDB."""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from dbloupe.engines.contract import Session
from dbloupe.engines.mysql import values
from dbloupe.engines.mysql.catalog import MySQLCatalog
from dbloupe.engines.mysql.options import Target
from dbloupe.engines.mysql.parameters import sql_of
from dbloupe.engines.mysql.plans import explain
from dbloupe.engines.mysql.server import Server, enter
from dbloupe.engines.mysql.stored_code import StoredCodeFinder
from dbloupe.engines.mysql.transactions import all_roll_back
from dbloupe.engines.mysql.wire import Wire
from dbloupe.model.caller import Tenant
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError, StaleConnectionError
from dbloupe.model.results import Cursor, Plan
from dbloupe.model.statement import Mention, Statement, StoredCode

# A result that was left early has usually been sent whole already, and then needs no cancel.
_SECONDS_TO_END_BY_ITSELF = 0.05
_WARNINGS_SHOWN = 2
_WARNING_CHARS = 200


class MySQLSession(Session):
    def __init__(self, target: Target, deadline: Deadline) -> None:
        self._target = target
        self._wire = Wire(target, deadline)
        try:
            self._server = Server.behind(self._wire, deadline)
        except LoupeError:
            self.close()
            raise
        self.deadline = deadline
        self.catalog = MySQLCatalog(self, self._server)
        self._stored_code = StoredCodeFinder(self, self._server)
        # The call and the row limit that the server's settings were last made for.
        self._settings_for: tuple[Deadline, int | None] | None = None
        self._meets_stored_code = False
        # The tenant that the gate asked for, and the one whose schema and role the server has.
        self._tenant: Tenant | None = None
        self._entered: Tenant | None = None
        self._cancelled = threading.Event()

    @contextmanager
    def read(self, statement: Statement, enough_rows: int | None = None) -> Iterator[Cursor]:
        try:
            with self._run(statement, enough_rows, with_warnings=True) as cursor:
                yield cursor
        finally:
            if self._meets_stored_code and self.usable:
                self._reset()

    def fetch(self, sql: str, *values: object) -> list[Any]:
        with self._run(Statement.of(sql, *values), None, with_warnings=False) as cursor:
            return list(cursor.rows)

    def explain(self, statement: Statement, *, analyze: bool, mode: str | None) -> Plan:
        return explain(self, self._server, statement, analyze=analyze)

    def stored_code(self, mentions: Collection[Mention]) -> Iterable[StoredCode]:
        found = list(self._stored_code.behind(mentions))
        self._meets_stored_code |= bool(found)
        return found

    def confine(self, tenant: Tenant) -> None:
        if tenant != self._tenant:
            self._tenant, self._server = tenant, replace(self._server, database=tenant.schema)
            self.catalog = MySQLCatalog(self, self._server)
            self._stored_code = StoredCodeFinder(self, self._server)

    def can_undo(self, targets: Collection[Mention]) -> bool:
        return all_roll_back(self.fetch, self._server, targets)

    def cancel(self) -> None:
        if self._cancelled.is_set():
            return
        self._server.end_session(self._wire, self._target)
        self._cancelled.set()

    def close(self) -> None:
        self._wire.close()

    @property
    def usable(self) -> bool:
        return self._wire.is_open

    @contextmanager
    def _run(self, statement: Statement, enough_rows: int | None, *, with_warnings: bool) -> Iterator[Cursor]:
        self._apply_settings(enough_rows)
        fields = self._wire.send(sql_of(statement), self.deadline)
        if not fields:
            # It may have opened a transaction or taken a lock, and neither outlives the connection.
            self.close()
            raise LoupeError(ErrorKind.REFUSED, "the statement is refused: it returns no rows, so it is not a read")
        try:
            types, loaders = zip(*map(values.type_of, fields), strict=True)
            notes = values.caveats(types, self._server.zone)
            yield Cursor(
                [field.name for field in fields], types, self._rows(loaders, notes if with_warnings else None), notes
            )
        finally:
            self._finish()

    def _apply_settings(self, enough_rows: int | None) -> None:
        if self._settings_for == (self.deadline, enough_rows) and self._entered == self._tenant:
            return
        try:
            if self._tenant and self._entered != self._tenant:
                self._entered = None
                self._wire.reset(self.deadline)
                enter(self._tenant, self._wire, self.deadline)
                self._entered = self._tenant
            self._wire.send(self._server.settings(self.deadline, enough_rows), self.deadline)
        except LoupeError as error:
            # The server never got as far as the statement, so sending it again repeats nothing.
            raise StaleConnectionError(error.message) if error.kind is ErrorKind.CONNECTION else error from None
        self._settings_for = self.deadline, enough_rows

    def _rows(self, loaders: Sequence[values.Loader], notes: list[str] | None) -> Iterator[Sequence[object]]:
        for row in self._wire.rows(self.deadline):
            yield [None if data is None else load(data) for load, data in zip(loaders, row, strict=True)]
        if notes is not None and self._wire.warning_count:
            notes += self._warnings()

    def _warnings(self) -> list[str]:
        """Where other databases fail, these two only warn: of text taken for 0, or of a result that they cut short."""
        warnings = self._wire.ask("SHOW WARNINGS LIMIT 64", self.deadline)
        messages = list(dict.fromkeys(message for level, _, message in warnings if level != "Note"))
        return [f"Warning: {message[:_WARNING_CHARS].rstrip('.')}." for message in messages[:_WARNINGS_SHOWN]]

    def _finish(self) -> None:
        """The protocol has no way to leave a result, and a query goes on for as long as it has nothing to send."""
        if self._wire.has_rows_left and not self._wire.skip_rows(Deadline(_SECONDS_TO_END_BY_ITSELF)):
            with suppress(LoupeError):
                self.cancel()
            self.close()

    def _reset(self) -> None:
        """Stored code can leave variables and settings behind; and locks, if its text is hidden from the account."""
        self._meets_stored_code, self._settings_for, self._entered = False, None, None
        try:
            self._wire.reset(self.deadline)
        except LoupeError:
            self.close()

"""One write to MySQL or MariaDB."""

from contextlib import suppress

from dbloupe.engines.mysql.dialect import DIALECT
from dbloupe.engines.mysql.options import Target
from dbloupe.engines.mysql.parameters import sql_of
from dbloupe.engines.mysql.server import Server, enter
from dbloupe.engines.mysql.wire import Wire
from dbloupe.engines.writer import TransactionWriter, not_a_write
from dbloupe.model.caller import Tenant
from dbloupe.model.change import Change, Stake
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Statement

# Otherwise a value that does not fit is cut short with only a warning.
_STRICT = "sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES'), autocommit = 0"
_SECONDS_TO_ROLL_BACK = 2.0


class MySQLWriter(TransactionWriter):
    def __init__(self, target: Target, deadline: Deadline) -> None:
        self._target = target
        self._wire = Wire(target, deadline)
        self._is_set_up = self._is_ended = False
        try:
            self._server = Server.behind(self._wire, deadline)
        except LoupeError:
            self._wire.close()
            raise

    def confine(self, tenant: Tenant) -> None:
        enter(tenant, self._wire, self.deadline)

    def apply(self, change: Change, stake: Stake) -> int:
        try:
            return super().apply(change, stake)
        finally:
            # A trigger that this account cannot see may have written to a table without transactions.
            if not stake.is_at_risk and self._roll_back():
                stake.is_at_risk = True
                message = "the write was rolled back, but it reached a table that cannot roll back"
                raise LoupeError(ErrorKind.UNKNOWN_OUTCOME, message, "Check with query, and tell the owner.")

    def run(self, statement: Statement) -> int:
        # DDL would commit by itself, so it must not even be sent.
        if DIALECT.opening_word(statement.pieces[0]) not in {"INSERT", "UPDATE", "DELETE", "WITH"}:
            raise not_a_write()
        self.define(sql_of(statement))
        return self._wire.affected_rows

    def commit(self) -> None:
        self._wire.send("COMMIT", self.deadline)

    def define(self, sql: str) -> None:
        if not self._is_set_up:
            self._wire.send(self._server.settings(self.deadline, None, writable=True), self.deadline)
            self._wire.send(f"SET SESSION {_STRICT}", self.deadline)
            self._is_set_up = True
        if self._wire.send(sql, self.deadline):
            self._wire.close()
            raise not_a_write()

    def cancel(self) -> None:
        if not self._is_ended:
            self._server.end_session(self._wire, self._target)
            self._is_ended = True

    def close(self) -> None:
        self._wire.close()

    def _roll_back(self) -> bool:
        """Whether the server warns that it could not undo it all."""
        with suppress(LoupeError):
            if self._wire.is_open:
                self._wire.send("ROLLBACK", Deadline(_SECONDS_TO_ROLL_BACK))
                return bool(self._wire.warning_count)
        return False

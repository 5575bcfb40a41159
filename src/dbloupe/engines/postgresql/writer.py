"""One write to PostgreSQL."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from dbloupe.engines.postgresql import values
from dbloupe.engines.postgresql.errors import connect_error
from dbloupe.engines.postgresql.pipeline import Command, Pipeline
from dbloupe.engines.postgresql.settings import EXACT, for_transaction, set_locally
from dbloupe.engines.writer import TransactionWriter, not_a_write
from dbloupe.model.caller import Tenant
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import LoupeError
from dbloupe.model.statement import Statement

_SECONDS_TO_ROLL_BACK = 2.0


class PostgreSQLWriter(TransactionWriter):
    def __init__(self, keywords: Mapping[str, Any]) -> None:
        try:
            self._connection = psycopg.connect(autocommit=True, **keywords)
        except psycopg.Error as error:
            raise connect_error(error) from None
        self._pipeline = Pipeline(self._connection)

    def confine(self, tenant: Tenant) -> None:
        self._begin(tenant)

    def run(self, statement: Statement) -> int:
        if not self._is_in_transaction:
            self._begin(None)
        result = self._pipeline.perform(values.command(statement), self.deadline)
        if not (result.command_status or b"").startswith((b"INSERT", b"UPDATE", b"DELETE")):
            raise not_a_write()
        return result.command_tuples or 0

    def commit(self) -> None:
        self._perform("COMMIT")

    def define(self, sql: str) -> None:
        self._perform(sql)
        if self._is_in_transaction:
            self.commit()

    def cancel(self) -> None:
        self._pipeline.cancel()

    def close(self) -> None:
        with suppress(psycopg.Error, LoupeError):
            self._pipeline.stop()
        # Hanging up does the same, but frees the locks only after the reply has gone out.
        if self._is_in_transaction:
            with suppress(LoupeError):
                self._pipeline.perform(Command("ROLLBACK"), Deadline(_SECONDS_TO_ROLL_BACK))
        self._pipeline.close()

    @property
    def _is_in_transaction(self) -> bool:
        return self._connection.pgconn.transaction_status in {TransactionStatus.INTRANS, TransactionStatus.INERROR}

    def _begin(self, tenant: Tenant | None) -> None:
        self._perform("BEGIN")
        settings = for_transaction(set_locally(EXACT), self.deadline, tenant)
        self._pipeline.perform(values.command(settings), self.deadline)

    def _perform(self, sql: str) -> None:
        self._pipeline.perform(Command(sql), self.deadline)

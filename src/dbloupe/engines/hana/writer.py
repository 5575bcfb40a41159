"""One write to HANA."""

from dbloupe.engines.hana.dialect import DIALECT
from dbloupe.engines.hana.link import Link
from dbloupe.engines.hana.values import parameters
from dbloupe.engines.writer import TransactionWriter, not_a_write
from dbloupe.model.caller import Tenant
from dbloupe.model.statement import Statement


class HANAWriter(TransactionWriter):
    def __init__(self, link: Link) -> None:
        self._link = link

    def confine(self, tenant: Tenant) -> None:
        self._link.set_schema(tenant.schema, self.deadline)

    def run(self, statement: Statement) -> int:
        # DDL would commit by itself, so it must not even be sent.
        if DIALECT.opening_word(statement.pieces[0]) not in {"INSERT", "UPDATE", "DELETE"}:
            raise not_a_write()
        with self._link.cursor(self.deadline) as cursor:
            cursor.execute(statement.render(), parameters(statement.positional_values))
            return int(cursor.rowcount)

    def commit(self) -> None:
        self._link.commit()

    def define(self, sql: str) -> None:
        self._link.run(self.deadline, sql)
        self.commit()

    def cancel(self) -> None:
        self._link.cancel()

    def close(self) -> None:
        self._link.roll_back()
        self._link.close()

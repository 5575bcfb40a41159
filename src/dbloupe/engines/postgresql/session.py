"""One connection to PostgreSQL."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import Format
from psycopg.pq.abc import PGresult

from dbloupe.engines.contract import Session
from dbloupe.engines.postgresql import values
from dbloupe.engines.postgresql.catalog import PostgreSQLCatalog
from dbloupe.engines.postgresql.dialect import DIALECT
from dbloupe.engines.postgresql.errors import UntypedParameterError, connect_error
from dbloupe.engines.postgresql.functions import functions_behind
from dbloupe.engines.postgresql.pipeline import Command, Pipeline, Request
from dbloupe.engines.postgresql.plans import cost_of, explain
from dbloupe.engines.postgresql.settings import EXACT, WATCH_CLIENT, for_transaction, set_locally
from dbloupe.model.caller import Tenant
from dbloupe.model.catalog import TableName
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import LoupeError
from dbloupe.model.results import Cursor, Plan
from dbloupe.model.statement import Mention, Statement, StoredCode

_HYPOPG_SCHEMA = "SELECT extnamespace::regnamespace::text FROM pg_catalog.pg_extension WHERE extname = 'hypopg'"


class PostgreSQLSession(Session):
    def __init__(self, keywords: Mapping[str, Any], deadline: Deadline) -> None:
        try:
            self._connection = psycopg.connect(context=values.exact_adapters(), autocommit=True, **keywords)
        except psycopg.Error as error:
            raise connect_error(error) from None
        self.deadline = deadline
        self.catalog = PostgreSQLCatalog(self)
        self._pipeline = Pipeline(self._connection)
        self._types = values.Types(self._connection.adapters)
        self._settings = set_locally(EXACT)
        self._tenant: Tenant | None = None
        # While an index is being tried: hypopg's schema, and the index's definition.
        self._imagined: tuple[str, str] | None = None
        try:
            self._learn_types(Statement.of(values.TYPES_OF_NO_TABLE))
        except LoupeError:
            self.close()
            raise
        with suppress(LoupeError):
            self.fetch(f"SELECT {set_locally(WATCH_CLIENT)}")
            self._settings = set_locally(EXACT | WATCH_CLIENT)

    @contextmanager
    def read(self, statement: Statement, enough_rows: int | None = None) -> Iterator[Cursor]:
        try:
            first, rest = self._start(statement)
            if unknown := self._types.unknown(_types_of(first)):
                # The connection is busy until the statement ends, so a new type costs one false start.
                self._pipeline.finish()
                self._learn_types(Statement.of(values.TYPES_BY_ID, unknown))
                first, rest = self._start(statement)
            columns = [(first.fname(column) or b"").decode() for column in range(first.nfields)]
            types = _types_of(first)
            plain = {column for column, oid in enumerate(types) if oid in values.PLAIN_TYPES}
            yield Cursor(columns, self._types.prepare(types), self._rows(first, rest), plain_columns=plain)
        finally:
            self._pipeline.finish()

    def explain(self, statement: Statement, *, analyze: bool, mode: str | None) -> Plan:
        return explain(self, statement, analyze=analyze)

    def try_index(self, statement: Statement, table: TableName, columns: Sequence[str]) -> tuple[float, float] | None:
        if not (found := self.fetch(_HYPOPG_SCHEMA)):
            return None
        before = self._cost(statement)
        keys = ", ".join(map(DIALECT.quote, columns))
        self._imagined = found[0][0], f"CREATE INDEX ON {DIALECT.spell_table(table)} ({keys})"
        try:
            return before, self._cost(statement)
        finally:
            self._imagined = None

    def stored_code(self, mentions: Collection[Mention]) -> Iterable[StoredCode]:
        return functions_behind(self, mentions)

    def confine(self, tenant: Tenant) -> None:
        self._tenant = tenant

    def cancel(self) -> None:
        self._pipeline.cancel()

    def close(self) -> None:
        self._pipeline.close()

    @property
    def usable(self) -> bool:
        return not self._connection.closed

    def _start(
        self, statement: Statement, type_of_strings: int = values.ANY_TYPE
    ) -> tuple[PGresult, Iterator[PGresult]]:
        """A string parameter takes its type from its place, as a literal does; where that says nothing, it is text."""
        self.deadline.check()
        settings, afterwards = for_transaction(self._settings, self.deadline, self._tenant), None
        if self._imagined:
            schema, definition = self._imagined
            settings = Statement.of(
                f"{settings.render()}, {schema}.hypopg_create_index(?)", *settings.values, definition
            )
            afterwards = Command(f"SELECT {schema}.hypopg_reset()")
        request = Request(values.command(settings), values.command(statement, type_of_strings), afterwards)
        results = self._pipeline.run(request, self.deadline)
        try:
            return next(results), results
        except UntypedParameterError:
            if type_of_strings == values.TEXT_TYPE:
                raise
        self._pipeline.finish()
        return self._start(statement, values.TEXT_TYPE)

    def _cost(self, statement: Statement) -> float:
        with self.read(statement.with_prefix("EXPLAIN ")) as cursor:
            return cost_of(next(iter(cursor.rows))[0])

    def _rows(self, first: PGresult, rest: Iterator[PGresult]) -> Iterator[Sequence[object]]:
        loader, types = Transformer(self._connection), _types_of(first)
        # A loader that is written in Python costs several times what it does to mend the text afterwards.
        times = [column for column, oid in enumerate(types) if oid in values.TIME_TYPES]
        loader.set_loader_types([values.TEXT_TYPE if oid in values.TIME_TYPES else oid for oid in types], Format.TEXT)

        def load(result: PGresult) -> list[Any]:
            loader.set_pgresult(result, set_loaders=False)
            rows: list[Any] = loader.load_rows(0, result.ntuples, list)
            for column in times:
                for row in rows:
                    row[column] = row[column] and values.iso_time(row[column])
            return rows

        return chain.from_iterable(map(load, chain([first], rest)))

    def _learn_types(self, statement: Statement) -> None:
        try:
            self._types.learn(self._rows(*self._start(statement)))
        finally:
            self._pipeline.finish()


def _types_of(result: PGresult) -> list[int]:
    return [result.ftype(column) for column in range(result.nfields)]

"""One session with a CamusDB cluster. Each statement goes to the next node, and its transaction stays there."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from dbloupe.engines.camusdb.catalog import CamusDBCatalog
from dbloupe.engines.camusdb.endpoints import Endpoints
from dbloupe.engines.camusdb.errors import TURNED_AWAY, ServerError
from dbloupe.engines.camusdb.node import READ_ONLY, Node, SecretRefusedError
from dbloupe.engines.camusdb.plans import explain
from dbloupe.engines.camusdb.results import cursor_over
from dbloupe.engines.camusdb.routing import Route, route
from dbloupe.engines.camusdb.values import parameter
from dbloupe.engines.contract import Session
from dbloupe.engines.http.address import Address
from dbloupe.engines.http.failures import UnreachableError
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError, StaleConnectionError, did_you_mean
from dbloupe.model.results import Cursor, Plan
from dbloupe.model.statement import Statement

T = TypeVar("T")


class CamusDBSession(Session):
    def __init__(self, nodes: Mapping[Address, Node], endpoints: Endpoints, database: str, deadline: Deadline) -> None:
        self._nodes, self._endpoints = nodes, endpoints
        self._established = False
        self.deadline = deadline
        self.catalog = CamusDBCatalog(self)
        try:
            # The URL's database, as the server spells it. Asking also shows at once whether the login holds.
            self.database = self._own_database = _stored(database, self.catalog.schemas())
        except LoupeError:
            self.close()
            raise
        self._established = True

    @contextmanager
    def read(self, statement: Statement, enough_rows: int | None = None) -> Iterator[Cursor]:
        parameters = {f"@p{slot}": parameter(value) for slot, value in enumerate(statement.values)}
        way = route(statement.render(lambda slot: f"@p{slot}"), self.database, list(parameters))
        try:
            with self._result(way, parameters) as cursor:
                yield cursor
        except ServerError as error:
            if error.code in TURNED_AWAY and not way.looks_like_a_read:
                raise LoupeError(ErrorKind.REFUSED, f"only reads can run here: {error.message}") from None
            raise

    def records(self, sql: str, database: str | None) -> list[dict[str, Any]]:
        """As `shown`, by lower-case column name."""
        return [{name.lower(): cell for name, cell in row.items()} for row in self.shown(sql, database)]

    def shown(self, sql: str, database: str | None) -> list[dict[str, Any]]:
        """The rows of a read that the engine wrote itself."""
        with self._result(Route(database, sql), {}) as cursor:
            return [dict(zip(cursor.columns, row, strict=True)) for row in cursor.rows]

    def enter(self, schema: str | None) -> None:
        self.database = schema or self._own_database

    def version(self) -> str:
        return self.on_next_node(lambda node: node.version(self.deadline))

    def explain(self, statement: Statement, *, analyze: bool, mode: str | None) -> Plan:
        return explain(self, statement, analyze=analyze, mode=mode)

    def cancel(self) -> None:
        for node in self._nodes.values():
            node.cancel()

    def close(self) -> None:
        for node in self._nodes.values():
            node.close()

    @contextmanager
    def _result(self, way: Route, parameters: Mapping[str, object]) -> Iterator[Cursor]:
        query = {"databaseName": way.database, "sql": way.sql, "parameters": parameters, "jsonbAsText": True}

        def begin(node: Node) -> tuple[ExitStack, Cursor]:
            with ExitStack() as begun:
                scope: Mapping[str, object] = READ_ONLY
                if way.in_transaction:
                    scope = begun.enter_context(node.transaction(way.database, self.deadline))
                body = {field: value for field, value in query.items() if value} | dict(scope)
                cursor = cursor_over(begun.enter_context(node.stream(body, self.deadline)))
                return begun.pop_all(), cursor

        ending, cursor = self.on_next_node(begin)
        with ending:
            yield cursor

    def on_next_node(self, work: Callable[[Node], T]) -> T:
        """Moves on only from a node that cannot be reached, so no statement runs twice."""
        failures: list[LoupeError] = []
        for address in self._endpoints.in_turn():
            try:
                return work(self._nodes[address])
            except UnreachableError as error:
                self._endpoints.rest(address)
                failures.append(error)
            except SecretRefusedError as error:
                raise self._worn_out(error) from None
        raise self._worn_out(UnreachableError("; ".join(map(str, failures)), failures[0].suggestion or ""))

    def _worn_out(self, error: LoupeError) -> LoupeError:
        """What worked before may work again in a new session, for which the gate renews the password and tunnel."""
        if not self._established:
            return error
        stale = StaleConnectionError(error.message)
        stale.suggestion = error.suggestion
        return stale


def _stored(database: str, known: Sequence[str]) -> str | None:
    spellings = {name.lower(): name for name in known}
    if database and database.lower() not in spellings:
        message = f"the server has no database named {database!r}, or this account has no grant on it"
        raise LoupeError(ErrorKind.CONNECTION, message, did_you_mean(database, known) or "Check the URL.")
    return spellings.get(database.lower())

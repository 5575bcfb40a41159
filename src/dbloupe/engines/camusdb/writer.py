"""One write to CamusDB. Its transaction stays on the node that began it."""

from collections.abc import Mapping
from contextlib import ExitStack

from dbloupe.engines.camusdb.dialect import DIALECT
from dbloupe.engines.camusdb.node import Node
from dbloupe.engines.camusdb.routing import route
from dbloupe.engines.camusdb.session import CamusDBSession
from dbloupe.engines.camusdb.values import parameter
from dbloupe.engines.writer import TransactionWriter, not_a_write
from dbloupe.model.statement import Statement

_READ_WRITE = {"isolationLevel": "Serializable", "transactionMode": "ReadWrite"}
_CREATE_DATABASE = "CREATE DATABASE "


class CamusDBWriter(TransactionWriter):
    def __init__(self, session: CamusDBSession) -> None:
        self._session = session
        self._ending = ExitStack()
        self._ending.callback(session.close)
        self._begun: tuple[Node, Mapping[str, object]] | None = None

    def enter(self, schema: str) -> None:
        self._session.enter(schema)

    def run(self, statement: Statement) -> int:
        if DIALECT.opening_word(statement.pieces[0]) not in {"INSERT", "UPDATE", "DELETE", "WITH"}:
            raise not_a_write()
        parameters = {f"@p{slot}": parameter(value) for slot, value in enumerate(statement.values)}
        way = route(statement.render(lambda slot: f"@p{slot}"), self._session.database, list(parameters), writes=True)

        def begin(node: Node) -> tuple[Node, Mapping[str, object]]:
            return node, self._ending.enter_context(node.transaction(way.database, self.deadline, _READ_WRITE))

        node, handle = self._begun = self._begun or self._session.on_next_node(begin)
        return node.change(
            "/execute-sql-non-query", {**handle, "sql": way.sql, "parameters": parameters}, self.deadline
        )

    def commit(self) -> None:
        assert self._begun
        node, handle = self._begun
        node.change("/commit-transaction", handle, self.deadline)

    def define(self, sql: str) -> None:
        body: Mapping[str, object]
        if sql.startswith(_CREATE_DATABASE):
            path, body = "/create-db", {"databaseName": DIALECT.lexicon.unquote(sql.removeprefix(_CREATE_DATABASE))}
        else:
            way = route(sql, self._session.database, (), writes=True)
            path, body = "/execute-sql-ddl", {"databaseName": way.database, "sql": way.sql}
        self._session.on_next_node(lambda node: node.change(path, body, self.deadline))

    def cancel(self) -> None:
        self._session.cancel()

    def close(self) -> None:
        self._ending.close()

"""What the owner's own commands may ask of a database."""

from collections.abc import Iterator

from dbloupe.config.access import AccessRules, Rule
from dbloupe.engines import Accounts, Session
from dbloupe.gate.connector import Connector
from dbloupe.gate.reader_plan import judge_tables
from dbloupe.gate.unmatched_rules import unmatched_rules
from dbloupe.gate.visit import Terms
from dbloupe.model.account import Readable, Reader, Remark, Transport, Withheld
from dbloupe.model.catalog import TableName
from dbloupe.model.diagnosis import Diagnosis
from dbloupe.model.errors import ErrorKind, LoupeError

_NO_TABLE = TableName(None, "dbloupe has no such table")


class Inspection:
    """Its methods block, so it is only ever handed to code on a worker thread."""

    def __init__(self, session: Session, connector: Connector, accounts: Accounts, terms: Terms) -> None:
        self._session, self._connector, self._accounts, self._dialect = session, connector, accounts, terms.dialect
        session.rules = terms.rules

    def version(self) -> str:
        return self._session.catalog.server_info().version

    def transport(self) -> Transport | None:
        return self._connector.transport(self._session.deadline)

    def review_account(self) -> Diagnosis:
        return self._accounts.review(self._session)

    def unmatched_rules(self, rules: AccessRules) -> list[Rule]:
        return unmatched_rules(rules, self._session.catalog)

    def may_miss_tables(self) -> bool:
        """A database that keeps some tables secret from an account will not say that one is missing either."""
        return self._failure_to_read(_NO_TABLE) is ErrorKind.PERMISSION

    def tables_to_grant(self) -> list[Readable | Withheld]:
        return list(judge_tables(self._session, self._session.rules, self._dialect))

    def readable_despite_rules(self) -> Iterator[str]:
        """The tables and columns that only dbloupe withholds. No view is tried, since to plan one may run its code."""
        for each in self.tables_to_grant():
            name, spelt = each.table.name, self._dialect.spell_table(each.table.name)
            if each.table.kind == "view":
                continue
            if isinstance(each, Withheld):
                yield from () if self._failure_to_read(name) else (spelt,)
            else:
                columns = map(self._dialect.spell, each.protected)
                yield from (f"{spelt}.{column}" for column in columns if not self._failure_to_read(name, column))

    def script_for(self, reader: Reader) -> list[str | Remark]:
        assert self._accounts.script
        return list(self._accounts.script(self._session, reader))

    def _failure_to_read(self, table: TableName, what: str = "1") -> ErrorKind | None:
        try:
            self._session.fetch(f"SELECT {what} FROM {self._dialect.spell_table(table)} WHERE 1 = 0")
        except LoupeError as error:
            if error.kind not in {ErrorKind.PERMISSION, ErrorKind.UNKNOWN_TABLE}:
                raise
            return error.kind
        return None

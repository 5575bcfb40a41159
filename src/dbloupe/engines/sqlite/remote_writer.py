"""One write to a SQLite behind HTTP. It goes in a single request, so the server itself must hold to the limit."""

from collections.abc import Sequence

from dbloupe.engines.sqlite.dialect import DIALECT
from dbloupe.engines.sqlite.remote_session import RemoteSession
from dbloupe.engines.sqlite.screening import screen
from dbloupe.engines.writer import Writer, not_a_write
from dbloupe.model.change import Change, Stake
from dbloupe.model.errors import LoupeError
from dbloupe.model.statement import Statement

_COUNT = Statement.of("SELECT changes()")
# It is no JSON path, so asking for it is an error that quotes it. That error undoes the whole batch.
_TOO_MANY = "too_many_rows"
_LIMIT = f"SELECT json_extract('{{{{}}}}', CASE WHEN changes() > {{}} THEN '{_TOO_MANY}' ELSE '$' END)"


class RemoteWriter(Writer):
    def __init__(self, session: RemoteSession) -> None:
        self._session = session

    def apply(self, change: Change, stake: Stake) -> int:
        statements: list[Statement] = []
        for statement in change.statements:
            screen(statement)
            if DIALECT.opening_word(statement.pieces[0]) not in {"INSERT", "UPDATE", "DELETE", "WITH"}:
                raise not_a_write()
            statements += [statement, _COUNT]
        counts = slice(1, len(statements), 2)
        if not change.is_dry_run:
            statements.append(Statement.of(_LIMIT.format(change.most_rows)))
            stake.risk(self.deadline)
        try:
            return sum(int(str(rows[0][0])) for rows in self._together(statements, keep=not change.is_dry_run)[counts])
        except LoupeError as error:
            if _TOO_MANY in error.message:
                return change.most_rows + 1
            raise

    def define(self, sql: str) -> None:
        self._together([Statement.of(sql)], keep=True)

    def cancel(self) -> None:
        self._session.cancel()

    def close(self) -> None:
        self._session.close()

    def _together(self, statements: Sequence[Statement], *, keep: bool) -> list[list[Sequence[object]]]:
        self._session.deadline = self.deadline
        return [list(cursor.rows) for cursor in self._session.all_or_nothing(statements, keep=keep)]

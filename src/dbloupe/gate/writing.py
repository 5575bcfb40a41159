"""All that a tool may change in a database during one call."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice

from dbloupe.engines import Session, Writer
from dbloupe.gate.inserts import insert_statements
from dbloupe.gate.names import split_table_name
from dbloupe.gate.shield import Shielded, withhold_cause
from dbloupe.gate.visit import Terms, Visit
from dbloupe.guard.definitions import create_table_sql, new_name
from dbloupe.guard.refusal import refusal
from dbloupe.guard.write import CheckedWrite, check_called_code, check_write, for_writes
from dbloupe.model.catalog import TableName
from dbloupe.model.change import Change, Stake
from dbloupe.model.deadline import Deadline
from dbloupe.model.definition import NewColumn
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Mention, StoredCode

_SMALLER_STEPS = "Change fewer rows in a call. The owner can raise max_affected_rows."


@dataclass(frozen=True, slots=True)
class Means:
    open_writer: Callable[[], AbstractContextManager[Writer]]
    stake: Stake
    may_write: bool
    may_create: bool


class WritingVisit(Visit):
    """Each method looks first and writes last, because opening the writer closes the session that reads."""

    def __init__(self, session: Callable[[], Session], terms: Terms, deadline: Deadline, means: Means) -> None:
        super().__init__(session, terms, deadline)
        self._means = means

    def execute(self, sql: str, params: Mapping[str, object], *, dry_run: bool, is_confirmed: bool) -> int:
        """Raises `UnconfirmedError` for a write to every row, unless the person has agreed to it."""
        checked, shielded = self._checked(sql, params)
        is_undoable = self._session().can_undo(checked.targets)
        if dry_run and not (is_undoable and self.capabilities.has_dry_run):
            advice = "Count the rows with query instead."
            raise refusal("dry_run", "needs a rollback, and none could undo this write here", advice)
        if not is_undoable:
            self._check_count(self._forecast(checked, params))
        if checked.is_unfiltered and not (dry_run or is_confirmed):
            raise UnconfirmedError(checked.verb, checked.plain_text)
        try:
            return self._apply(Change([checked.statement], self.limits.max_affected_rows, dry_run, is_undoable))
        except LoupeError as error:
            if shielded:
                shielded.clean(error)
            if not is_undoable and error.kind is ErrorKind.QUERY_FAILED:
                message = f"{error.message}. This table cannot roll back, so rows before the failing one may be changed"
                raise LoupeError(ErrorKind.UNKNOWN_OUTCOME, message, "Check with query before trying again.") from None
            raise

    def insert(self, table: str, rows: Sequence[Mapping[str, object]]) -> int:
        self._require(self._means.may_write, "write")
        self._check_count(len(rows))
        [detail] = self.details([self.table(table)])
        name = detail.table.name
        if reason := self._cover(name).refusal:
            raise refusal(table, reason)
        is_undoable = self._session().can_undo([Mention(name.name, name.schema)])
        # Only a statement of one row says exactly how far a table without transactions got.
        statements = insert_statements(detail, rows, self.dialect, one_by_one=not is_undoable)
        self._means.stake.kept_rows = None if is_undoable else 0
        return self._apply(Change(statements, self.limits.max_affected_rows, is_undoable=is_undoable)) if rows else 0

    def create_table(self, name: str, columns: Sequence[NewColumn], *, if_not_exists: bool) -> tuple[str, bool]:
        """Its name as SQL, and whether it is new."""
        self._require(self._means.may_create, "create")
        schema, own = split_table_name(name, self.dialect)
        stored = self._stored_schema(schema)
        table = TableName(stored, new_name(own, self.dialect), bare=stored is None)
        spelling = self.dialect.spell_table(table)
        sql = create_table_sql(spelling, columns, self.dialect)
        # The same answer whether or not there is such a table.
        homes = {stored} if stored else {None, *(each.name.schema for each in self.tables() if each.name.bare)}
        if any(self._terms.rules.hides_table(TableName(home, table.name)) for home in homes):
            raise _kept_back(spelling)
        for other in self.tables(stored):
            if other.name.name.casefold() == table.name.casefold() and (stored or other.name.bare):
                return _existing("table", self.dialect.spell_table(other.name), if_not_exists=if_not_exists)
        self._define(sql)
        return spelling, True

    def create_database(self, name: str, *, if_not_exists: bool) -> tuple[str, bool]:
        self._require(self._means.may_create and not self._terms.tenant, "create")
        spelling = self.dialect.spell(stored := new_name(name, self.dialect))
        if self._terms.rules.hides_schema(stored):
            raise _kept_back(spelling)
        for other, *_ in self.objects("databases", None).rows:
            if str(other).casefold() == spelling.casefold():
                return _existing("database", str(other), if_not_exists=if_not_exists)
        self._define(f"CREATE DATABASE {self.dialect.quote(stored)}")
        return spelling, True

    def _checked(self, sql: str, params: Mapping[str, object]) -> tuple[CheckedWrite, Shielded | None]:
        self._require(self._means.may_write, "write")
        self.limits.check_sql_length(sql)
        dialect, shielded = for_writes(self.dialect, is_confined=bool(self._terms.tenant)), None
        checked = check_write(sql, params, dialect)
        if walls := self._walls():
            shielded = Shielded(sql, params, dialect, walls, writes=True)
            if shielded.unparsed:
                raise shielded.unparsed
            checked = check_write(shielded.sql, params, dialect)
        check_called_code(checked.mentions, dialect, self._code_and_views)
        return checked, shielded

    def _code_and_views(self, mentions: Collection[Mention]) -> Iterator[StoredCode]:
        """An engine may leave the functions in a view to its read-only transaction, which a write does not have."""
        yield from self._session().stored_code(mentions)
        for each in self._session().catalog.relations(mentions) if self.dialect.protection and mentions else ():
            yield StoredCode(each.name.name, body=each.query, is_view=True)

    def _forecast(self, checked: CheckedWrite, params: Mapping[str, object]) -> int:
        if isinstance(checked.forecast, int):
            return checked.forecast
        with self.stream(checked.forecast, params) as cursor:
            return sum(1 for _ in islice(cursor.rows, self.limits.max_affected_rows + 1))

    def _check_count(self, rows: int) -> None:
        if rows > (most := self.limits.max_affected_rows):
            raise refusal(
                "the write",
                f"affects more than {most} rows (max_affected_rows), so nothing was changed",
                _SMALLER_STEPS,
            )

    def _apply(self, change: Change) -> int:
        with self._writer() as writer:
            rows = writer.apply(change, self._means.stake)
        if rows > change.most_rows and not change.is_undoable:
            raise refusal("the write", f"was found too late to pass {change.most_rows} rows (max_affected_rows)")
        if not change.is_dry_run:
            self._check_count(rows)
        return rows

    def _define(self, sql: str) -> None:
        with self._writer() as writer:
            self._means.stake.risk(self._deadline)
            writer.define(sql)
        self._terms.schema_caches.forget()

    @contextmanager
    def _writer(self) -> Iterator[Writer]:
        with self._means.open_writer() as writer:
            try:
                if self._terms.tenant:
                    writer.confine(self._terms.tenant)
                elif self._terms.home:
                    writer.enter(self._terms.home)
                yield writer
            except LoupeError as error:
                if self._terms.rules:
                    withhold_cause(error)
                raise

    def _require(self, is_allowed: bool, setting: str) -> None:
        if not is_allowed:
            raise refusal("the change", f"needs {setting} = true for this connection")


class UnconfirmedError(LoupeError):
    def __init__(self, verb: str, sql: str) -> None:
        message = f"{verb} with no WHERE is refused: it changes every row, and no person has confirmed that"
        super().__init__(ErrorKind.REFUSED, message, "Add a WHERE that says which rows are meant.")
        self.verb, self.sql = verb, sql


def _kept_back(spelling: str) -> LoupeError:
    return refusal(f"the name {spelling}", "is one that the owner keeps back", "Choose another.")


def _existing(kind: str, spelling: str, *, if_not_exists: bool) -> tuple[str, bool]:
    if not if_not_exists:
        message = f"the {kind} {spelling} already exists"
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, message, "With if_not_exists, that is no error.")
    return spelling, False

"""Hide rules, mask rules and a tenant's bounds, applied to a statement and to what the database says of it."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from dbloupe.config.access import SchemaFilter
from dbloupe.engines import Catalog, Dialect
from dbloupe.guard.protection.confinement import confine
from dbloupe.guard.protection.cover import Cover
from dbloupe.guard.protection.covers import Covers
from dbloupe.guard.protection.doors import check_command, check_doors
from dbloupe.guard.protection.edits import Edits
from dbloupe.guard.protection.names import Names
from dbloupe.guard.protection.rewriting import rewrite
from dbloupe.guard.refusal import refusal
from dbloupe.guard.single import single_statement
from dbloupe.guard.tokens import Tokens
from dbloupe.model.caller import Tenant
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.results import Plan
from dbloupe.model.statement import Mention

_HIDDEN = "hidden"
_WRONG_NAME = frozenset({ErrorKind.UNKNOWN_TABLE, ErrorKind.UNKNOWN_COLUMN})
# What a failed write broke. The database's own words may quote any column of the row, or name a hidden table.
_CAUSES = {
    r"foreign key": "it breaks a foreign key",
    r"unique|duplicate": "it repeats a value that must be unique",
    r"not.null|cannot be null|default value": "it leaves out a value that is required",
    r"constraint": "it breaks a check constraint",
}


@dataclass(frozen=True, slots=True)
class Walls:
    """What stands around one call."""

    # None on an engine that has no `Protection`, where there can only be a tenant or a filter.
    covers: Covers | None
    tenant: Tenant | None
    # As the database has it, with nothing left out.
    catalog: Catalog
    schema_filter: SchemaFilter | None = None


class Shielded:
    """One statement, as it may be sent."""

    def __init__(
        self,
        sql: str,
        params: Mapping[str, object],
        dialect: Dialect,
        walls: Walls,
        start: int | None = 0,
        *,
        writes: bool = False,
    ) -> None:
        """`start` is the token at which the query begins, after any EXPLAIN; None for a statement that is no query."""
        self.sql = sql
        self.unparsed: LoupeError | None = None
        self._edits: list[Edits] = []
        self._covers: list[Cover] = []
        if walls.schema_filter:
            names = _names(self.sql, params, dialect, start or 0)
            self._apply(confine(names, walls.schema_filter.allows, walls.catalog, says_so=True))
        if tenant := walls.tenant:
            names = _names(self.sql, params, dialect, start or 0)
            self._apply(confine(names, lambda schema: schema == tenant.schema, walls.catalog))
        if walls.covers:
            names = _names(self.sql, params, dialect, start or 0)
            if start is None:
                check_command(names, walls.covers)
            check_doors(names, walls.covers)
            rewritten = rewrite(names, walls.covers, writes=writes)
            self._apply(rewritten.edits)
            self.unparsed = rewritten.unparsed
            self._covers = [table for cover in rewritten.covers for table in cover.with_all_beneath()]

    def is_absent(self, mention: Mention) -> bool:
        return any({mention.name, mention.qualifier} & edits.absent for edits in self._edits)

    def restore(self, text: str) -> str:
        for edits in reversed(self._edits):
            text = edits.undone_in(text)
        return text

    @property
    def is_untouched(self) -> bool:
        return all(cover.is_untouched for cover in self._covers)

    def check_plan_may_show(self) -> None:
        if any(cover.has_telling_partitions for cover in self._covers):
            raise refusal("the plan", "would show how the rows are partitioned by a column that is withheld")

    def plan(self, plan: Plan) -> Plan:
        """An index is often named after its column."""
        hidden = _names_within_words(name for cover in self._covers for name in _hidden_columns(cover))

        def clean(text: str) -> str:
            return hidden.sub(_HIDDEN, self.restore(text))

        steps = [
            replace(each, name=clean(each.name), condition=each.condition and clean(each.condition))
            for each in plan.steps
        ]
        return Plan(clean(plan.text), steps)

    def clean(self, error: LoupeError) -> None:
        """An engine's hints and further lines offer names from the whole catalogue."""
        error.message = self.restore(error.message).partition("\n")[0]
        error.suggestion = None if error.kind in _WRONG_NAME else error.suggestion and self.restore(error.suggestion)

    def _apply(self, edits: Edits) -> None:
        self.sql = edits.applied_to(self.sql)
        self._edits.append(edits)


def withhold_cause(error: LoupeError) -> None:
    if error.kind not in {ErrorKind.QUERY_FAILED, ErrorKind.PERMISSION}:
        return
    cause = next((cause for sign, cause in _CAUSES.items() if re.search(sign, error.message, re.IGNORECASE)), None)
    error.message = f"the database rejected the write: {cause or 'its own words may hold data that is withheld'}"
    error.suggestion = None


def _names(sql: str, params: Mapping[str, object], dialect: Dialect, start: int) -> Names:
    return Names(Tokens(single_statement(sql, params, dialect)[0].all[start:]), dialect)


def _hidden_columns(cover: Cover) -> Collection[str]:
    columns = zip(cover.relation.columns, cover.column_names, strict=True)
    return [column.name for column, loose in columns if loose in cover.hidden]


def _names_within_words(names: Iterable[str]) -> re.Pattern[str]:
    alternatives = "|".join(map(re.escape, names)) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?:{alternatives})(?![^\W_])", re.IGNORECASE)

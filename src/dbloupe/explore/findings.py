"""What a plan's steps mean, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from dbloupe.gate.visit import Visit
from dbloupe.guard.lexer import name_of, tokenize
from dbloupe.guard.references import references
from dbloupe.guard.tokens import Tokens
from dbloupe.model.catalog import TableDetail
from dbloupe.model.errors import LoupeError
from dbloupe.model.results import Plan, Step, Work

LARGE_TABLE_ROWS = 10_000
_FEW = 0.15
# An estimate is bad when it is this many times off, and the larger figure is large enough to matter.
_FAR_OFF, _ROWS_THAT_MATTER = 10, 1000
_MOST_SCANS, _MOST_KEYS = 8, 3
_EQUALITY, _RANGE = frozenset({"=", "IN", "IS"}), frozenset({"<", ">", "BETWEEN"})


class Findings:
    def __init__(self, visit: Visit, sql: str, params: Mapping[str, object]) -> None:
        self._visit, self._dialect = visit, visit.dialect
        self._sql, self._params = sql, params
        self._tokens = Tokens(tokenize(sql, self._dialect.lexicon))
        self._references = list(references(self._tokens, self._dialect))

    def of(self, plan: Plan) -> list[str]:
        found = [_cross_join(step) for step in plan.steps if step.work is Work.CROSS_JOIN]
        for step in [step for step in plan.steps if step.work is Work.SCAN and step.condition != ""][:_MOST_SCANS]:
            # A scan may be of a subquery, or of a table that the catalogue does not show.
            with suppress(LoupeError):
                found += self._scan(step)
        # A bad estimate spreads upwards, so the deepest is the one to mend.
        found += [_bad_estimate(step) for step in plan.steps if _is_far_off(step)][-1:]
        found += [_spill(step) for step in plan.steps if step.spilled]
        return list(dict.fromkeys(found))

    def _scan(self, step: Step) -> Iterator[str]:
        wanted = step.name.strip('"`').casefold()
        known = [each for each in self._references if (each.alias or "").casefold() == wanted]
        known += [each for each in self._references if each.name.casefold() == wanted]
        table = self._visit.detail(known[0].text if known else step.name)
        rows = table.table.estimated_rows or 0
        kept = step.estimated_rows if step.actual_rows is None else step.actual_rows
        if rows < LARGE_TABLE_ROWS or (kept is not None and kept > rows * _FEW):
            return
        tokens = Tokens(tokenize(step.condition, self._dialect.lexicon)) if step.condition else self._tokens
        prefixes = {wanted, table.table.name.name.casefold(), *((each.alias or "").casefold() for each in known)}
        equal, ranged, wrapped = _filtered_columns(tokens, table, prefixes, self._visit)
        if kept is None and not (equal or ranged or wrapped):
            return
        name = self._dialect.spell_table(table.table.name)
        opening = f"All {rows:,} rows of {name} are read to " + (
            "filter them." if kept is None else f"keep {kept:,.0f}."
        )
        if keys := list(dict.fromkeys([*equal, *ranged[:1]]))[:_MOST_KEYS]:
            either = any(token.key == "OR" for token in tokens.all)
            yield " ".join(
                [opening, *(self._index(table, each) for each in ([[key] for key in keys] if either else [keys]))]
            )
        elif wrapped:
            yield f"{opening} A function around {self._dialect.spell(wrapped[0])} keeps a plain index from serving it."
        else:
            yield opening

    def _index(self, table: TableDetail, keys: Sequence[str]) -> str:
        name, listed = self._dialect.spell_table(table.table.name), ", ".join(map(self._dialect.spell, keys))
        for index in table.indexes:
            if not index.where and [key.text for key in index.keys[: len(keys)]] == list(keys):
                return f"Its index on ({listed}) is not used: check the compared types and the table's statistics."
        if not (costs := self._visit.try_index(self._sql, self._params, table.table.name, keys)):
            return f"An index on {name} ({listed}) would serve the filter."
        verdict = "would serve the filter" if costs[1] < costs[0] * 0.9 else "would not help"
        return f"An index on {name} ({listed}) {verdict}: the cost goes from {costs[0]:,.0f} to {costs[1]:,.0f}."


def _filtered_columns(
    tokens: Tokens, table: TableDetail, prefixes: set[str], visit: Visit
) -> tuple[list[str], list[str], list[str]]:
    """Those compared with a value: for equality, for a range, and only inside a function."""
    lexicon, columns = visit.dialect.lexicon, {column.name.casefold(): column.name for column in table.columns}
    equal: list[str] = []
    ranged: list[str] = []
    wrapped: list[str] = []
    filters = tokens[0].key not in {"SELECT", "WITH", "EXPLAIN"}
    for index, token in enumerate(tokens.all):
        filters = token.key in {"WHERE", "ON"} or (filters and token.key not in {"SELECT", "GROUP", "ORDER"})
        if not filters or not token.is_name or not (column := columns.get(name_of(token, lexicon).casefold())):
            continue
        start = index - 2 if tokens[index - 1].key == "." else index
        if start < index and not (tokens[start].is_name and name_of(tokens[start], lexicon).casefold() in prefixes):
            continue
        opening = tokens.enclosing.get(start, -1)
        if tokens[opening - 1].is_name and tokens[opening - 1].key not in visit.dialect.reserved_words:
            wrapped.append(column)
            continue
        # PostgreSQL prints a text column as (name)::text.
        operator = index + 4 if tokens.keys(index + 1, 2) == ") ::" else index + 1
        operand = tokens.skip(operator + 1, "=")
        if tokens[operand + 1].key != "." and tokens[operand].key not in {">", "NOT"}:
            (equal if tokens[operator].key in _EQUALITY else ranged if tokens[operator].key in _RANGE else []).append(
                column
            )
    return equal, ranged, wrapped


def _cross_join(step: Step) -> str:
    rows = f", {step.estimated_rows:,.0f} in all" if step.estimated_rows else ""
    return (
        f"Cross join: {step.name} pairs every row of one side with every row of the other{rows}. Check its condition."
    )


def _is_far_off(step: Step) -> bool:
    if step.estimated_rows is None or step.actual_rows is None:
        return False
    smaller, larger = sorted((step.estimated_rows, step.actual_rows))
    return larger >= _ROWS_THAT_MATTER and larger >= _FAR_OFF * smaller


def _bad_estimate(step: Step) -> str:
    figures = f"{step.estimated_rows:,.0f} rows were expected and {step.actual_rows:,.0f} came"
    return f"Bad estimate at {step.name}: {figures}. The statistics may be stale, or the columns correlated."


def _spill(step: Step) -> str:
    return f"{step.name} spilled to disk. Give it fewer or narrower rows, or more working memory."

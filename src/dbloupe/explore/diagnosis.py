"""What is wrong now: the engine's own findings, and those that any catalogue shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, permutations

from dbloupe.engines import Dialect
from dbloupe.explore.findings import LARGE_TABLE_ROWS
from dbloupe.gate.visit import Visit
from dbloupe.model.catalog import Index, TableDetail
from dbloupe.model.diagnosis import Diagnosis, Finding, Severity

_MOST_OF_A_KIND = 10
_SQL_CHARS = 400


def diagnose(visit: Visit, topics: Sequence[str]) -> Diagnosis:
    findings, not_checked = [], []
    for topic in topics:
        diagnosis = visit.diagnose(topic)
        findings += [
            replace(each, sql=each.sql and _without_values(each.sql, visit.dialect)) for each in diagnosis.findings
        ]
        not_checked += diagnosis.not_checked
    if "indexes" in topics:
        tables = visit.details([table for table in visit.tables() if not table.part_of])
        for look in _duplicate_indexes, _unindexed_keys:
            findings += islice((found for table in tables for found in look(table, visit.dialect)), _MOST_OF_A_KIND)
    return Diagnosis(sorted(findings, key=lambda finding: finding.severity), list(dict.fromkeys(not_checked)))


def _without_values(sql: str, dialect: Dialect) -> str:
    """Another session's strings and comments may hold a password, or data that this account cannot read."""
    kept = []
    for token in dialect.lexicon.pattern.finditer(sql[: 20 * _SQL_CHARS]):
        if token.lastgroup in {"unclosed", "refused", "nested_comment"}:
            # What follows cannot be told from a string.
            kept.append("…")
            break
        kept.append({"string": "'…'", "space": " ", "comment": " "}.get(str(token.lastgroup), token[0]))
    text = " ".join("".join(kept).split())
    return text if len(text) <= _SQL_CHARS else text[: _SQL_CHARS - 1] + "…"


def _duplicate_indexes(table: TableDetail, dialect: Dialect) -> Iterator[Finding]:
    spare: set[str] = set()
    for index, other in permutations(reversed(table.indexes), 2):
        if spare.isdisjoint({index.name, other.name}) and _covers(other, index):
            spare.add(index.name)
            names = dialect.spell(index.name), dialect.spell_table(table.table.name), dialect.spell(other.name)
            yield Finding(Severity.WARNING, "The index {} on {} duplicates {}.".format(*names), f"Drop {names[0]}.")


def _covers(wider: Index, index: Index) -> bool:
    if index.primary or (wider.method, wider.where) != (index.method, index.where):
        return False
    # A unique index also enforces something, and only the ordinary kind serves a prefix of its keys.
    if index.unique or index.method:
        return wider.keys == index.keys and wider.unique >= index.unique
    return wider.keys[: len(index.keys)] == index.keys


def _unindexed_keys(table: TableDetail, dialect: Dialect) -> Iterator[Finding]:
    if (table.table.estimated_rows or 0) < LARGE_TABLE_ROWS:
        return
    for key in table.foreign_keys:
        if not any(index.keys[0].text in key.columns for index in table.indexes):
            name = f"{dialect.spell_table(table.table.name)} ({', '.join(map(dialect.spell, key.columns))})"
            target = dialect.spell_table(key.target)
            text = f"The foreign key {name} is missing an index, so each delete in {target} scans."
            yield Finding(Severity.WARNING, text, f"Create an index on {name}.")

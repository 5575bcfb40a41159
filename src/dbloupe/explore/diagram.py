"""A schema as a Mermaid entity-relationship diagram."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from dbloupe.engines import Dialect
from dbloupe.gate.budget import largest
from dbloupe.model.catalog import ForeignKey, TableDetail
from dbloupe.model.values import json_size


def diagram(tables: Sequence[TableDetail], dialect: Dialect, max_bytes: int) -> str:
    """What does not fit loses first the columns that are no keys, and then the tables that are least joined."""
    joins = Counter(end for each in tables for key in each.foreign_keys for end in (key.table, key.target))
    ordered = sorted(tables, key=lambda each: -joins[each.table.name])
    # No table takes fewer than ten bytes, which keeps a huge catalogue from being drawn to no purpose.
    most = min(len(ordered), max_bytes // 10)
    if most == len(ordered) and json_size(whole := "\n".join(_lines(ordered, dialect, keys_only=False))) <= max_bytes:
        return whole

    def cut(count: int) -> str:
        note = f"%% Only the keys of {count} of {len(ordered)} tables fit (max_bytes)."
        return "\n".join([*_lines(ordered[:count], dialect, keys_only=True), note])

    return cut(largest(most, lambda count: json_size(cut(count)) <= max_bytes))


def _lines(tables: Sequence[TableDetail], dialect: Dialect, *, keys_only: bool) -> Iterator[str]:
    names = {each.table.name: _label(dialect.spell_table(each.table.name)) for each in tables}
    yield "erDiagram"
    for table in tables:
        yield f"{names[table.table.name]} {{"
        foreign = {column for key in table.foreign_keys for column in key.columns}
        for column in table.columns:
            marks = ["PK"] * (column.name in table.primary_key) + ["FK"] * (column.name in foreign)
            if marks or not keys_only:
                yield f"  {_word(column.type.partition('(')[0])} {_word(column.name)} {', '.join(marks)}".rstrip()
        yield "}"
    for table in tables:
        for key in (key for key in table.foreign_keys if key.target in names):
            yield f"{names[key.target]} {_ends(table, key)} {names[key.table]} : {_label(', '.join(key.columns))}"


def _ends(table: TableDetail, key: ForeignKey) -> str:
    optional = any(column.nullable for column in table.columns if column.name in key.columns)
    return f"{'|o' if optional else '||'}--{'o|' if set(key.columns) == set(table.primary_key) else 'o{'}"


def _label(text: str) -> str:
    """Mermaid has no escape inside quotes, and a name must not be able to add a directive or markup."""
    # It finds "direction TB" anywhere in a line, inside quotes too.
    return '"' + re.sub(r"(?i)[^\w .,-]|(?<=direction) ", "_", re.sub(r'["`]', "", text)) + '"'


def _word(text: str) -> str:
    word = re.sub(r"\W", "_", text)
    return word if word[:1].isalpha() and word.upper() not in {"PK", "FK", "UK"} else f"_{word}"

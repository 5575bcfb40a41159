"""The `describe_tables` tool."""

from collections.abc import Sequence
from typing import Any

from dbloupe.config.limits import Limits
from dbloupe.gate.budget import CUT_MARK, largest, shorten
from dbloupe.gate.visit import Visit
from dbloupe.model.errors import first_few
from dbloupe.model.values import json_size
from dbloupe.tools.arguments import Argument
from dbloupe.tools.description import describe
from dbloupe.tools.tool import Call, Tool

Described = dict[str, Any]

# Facts of no fixed size. They go with the first page of a wide table's columns.
_LONG_FACTS = ("comment", "foreign_keys", "referenced_by", "indexes", "checks", "ddl")
_LONG_COLUMN_FACTS = ("default", "generated", "values", "comment")
# No description is shorter than this, which bounds how many are worth fetching.
_LEAST_BYTES_PER_TABLE = 60


async def _describe_tables(call: Call) -> Described:
    names, offset = call.arguments["tables"], call.arguments.get("offset", 0)

    def work(visit: Visit) -> Described:
        tables = list(dict.fromkeys(map(visit.table, dict.fromkeys(names))))
        details = visit.details(visit.with_row_estimates(tables[: visit.limits.max_bytes // _LEAST_BYTES_PER_TABLE]))
        described = [describe(detail, visit.dialect) for detail in details]
        if call.arguments.get("ddl"):
            described = [each | {"ddl": visit.ddl(table)} for each, table in zip(described, tables, strict=False)]
        return _fitted(described, [visit.dialect.spell_table(table.name) for table in tables], offset, visit.limits)

    return await call.connection.visit(work)


def _fitted(described: Sequence[Described], names: Sequence[str], offset: int, limits: Limits) -> Described:
    """As many whole tables as fit; or else as much of the first as does."""

    def reply(count: int, columns: int, fact_bytes: int | None = None) -> Described:
        notes: list[str] = []
        pages = [_page(table, offset, columns, fact_bytes, limits, notes) for table in described[:count]]
        if left_out := names[count:]:
            notes.append(f"Left out (max_bytes={limits.max_bytes}): {first_few(left_out, 3)}. Ask for them next.")
        return ({"truncated": True, "note": " ".join(notes)} if notes else {}) | {"tables": pages}

    def fits(candidate: Described) -> bool:
        return json_size(candidate) <= limits.max_bytes

    if fits(whole := reply(len(described), limits.max_columns)):
        return whole
    if count := largest(len(described), lambda count: fits(reply(count, limits.max_columns))):
        return reply(count, limits.max_columns)
    # Columns matter most, but the other facts are sure of a third of the room.
    share = limits.max_bytes // 3 // max(1, sum(fact in described[0] for fact in _LONG_FACTS))
    columns = largest(limits.max_columns, lambda columns: fits(reply(1, columns, share))) or 1
    return reply(1, columns, largest(limits.max_bytes, lambda size: fits(reply(1, columns, size))) or 1)


def _page(
    table: Described, offset: int, columns: int, fact_bytes: int | None, limits: Limits, notes: list[str]
) -> Described:
    """`columns` of the table's columns from `offset` on, with a line in `notes` for whatever was cut."""
    page = {key: fact for key, fact in table.items() if not offset or key not in _LONG_FACTS}
    shown, total = table["columns"][offset : offset + columns], len(table["columns"])
    chars = min(limits.max_cell_chars, limits.max_bytes // 4)
    page["columns"] = [
        {key: shorten(fact, chars) if key in _LONG_COLUMN_FACTS else fact for key, fact in column.items()}
        for column in shown
    ]
    if (end := offset + len(shown)) < total:
        limit = f"max_columns={columns}" if columns == limits.max_columns else f"max_bytes={limits.max_bytes}"
        notes.append(f"{table['name']} has {total} columns ({limit}): go on with offset={end}.")
    cut = ["column details"] if page["columns"] != shown else []
    for key in _LONG_FACTS:
        if fact_bytes and key in page and json_size(page[key]) > fact_bytes:
            page[key] = _start_of(page[key], fact_bytes)
            cut.append(key)
    if cut:
        notes.append(f"Cut to fit in {table['name']}: {', '.join(cut)}. The system catalogue has the rest.")
    return page


def _start_of(fact: str | list[Any], size: int) -> str | list[Any]:
    start = fact[: largest(min(len(fact), size), lambda count: json_size(fact[:count]) <= size)]
    return start + CUT_MARK if isinstance(start, str) else start


DESCRIBE_TABLES = Tool(
    "describe_tables",
    "Columns, comments, keys in both directions and indexes of tables or views.",
    [
        Argument("tables", "array", required=True),
        Argument("ddl", "boolean", "Add the CREATE statement"),
        Argument("offset", "integer", "Columns to skip", minimum=0),
    ],
    _describe_tables,
)

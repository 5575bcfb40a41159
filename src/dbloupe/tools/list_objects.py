"""The `list_objects` tool."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from dbloupe.config.limits import Limits
from dbloupe.gate.budget import take_rows
from dbloupe.gate.connections import Connections
from dbloupe.gate.names import split_table_name
from dbloupe.gate.visit import Visit
from dbloupe.model.catalog import Table
from dbloupe.model.results import Cursor, Rows
from dbloupe.tools.arguments import Argument
from dbloupe.tools.tool import Call, Tool

# Some engines pay a query for each estimate, so tables are estimated only as the reply reaches them.
_TABLES_ESTIMATED_AT_ONCE = 50
_WITHOUT_QUOTES = str.maketrans("", "", '"`[]')

Matcher = Callable[[str | None, str], bool]


def list_objects_tool(connections: Connections) -> Tool:
    kinds = dict.fromkeys(kind for each in connections for kind in each.capabilities.object_kinds)
    arguments = [
        Argument("kind", "string", "Default: tables, with views", choices=["tables", *kinds]),
        Argument("schema", "string"),
        Argument("pattern", "string", "Part of a name, or with * wildcards"),
        Argument("offset", "integer", minimum=0),
    ]
    return Tool("list_objects", "List tables, with row estimates and comments, or other objects.", arguments, _run)


async def _run(call: Call) -> Rows:
    given = call.arguments
    kind, schema, offset = given.get("kind", "tables"), given.get("schema"), given.get("offset", 0)
    matches = _matcher(given.get("pattern", ""))

    def work(visit: Visit) -> Rows:
        cursor, total = (
            _tables(visit, schema, matches, offset)
            if kind == "tables"
            else _others(visit, kind, schema, matches, offset)
        )
        # The limit on a query's columns must not take the names out of a listing.
        limits = replace(visit.limits, max_columns=Limits().max_columns)
        return take_rows(cursor, limits, lambda kept: f"{total} in all: use pattern, or offset={offset + kept}.")

    return await call.connection.visit(work)


def _tables(visit: Visit, schema: str | None, matches: Matcher, offset: int) -> tuple[Cursor, int]:
    tables = [
        table for table in visit.tables(schema) if not table.part_of and matches(table.name.schema, table.name.name)
    ]
    tables.sort(key=lambda table: (not table.name.bare, table.name.schema or "", table.name.name.casefold()))
    columns, types = ["name", "kind", "estimated_rows", "comment"], ["text", "text", "integer", "text"]
    return Cursor(columns, types, _table_rows(visit, tables[offset:])), len(tables)


def _table_rows(visit: Visit, tables: Sequence[Table]) -> Iterator[list[object]]:
    for start in range(0, len(tables), _TABLES_ESTIMATED_AT_ONCE):
        for table in visit.with_row_estimates(tables[start : start + _TABLES_ESTIMATED_AT_ONCE]):
            kind = f"{table.kind} ({table.partitions} partitions)" if table.partitions else table.kind
            yield [visit.dialect.spell_table(table.name), kind, table.estimated_rows, table.comment]


def _others(visit: Visit, kind: str, schema: str | None, matches: Matcher, offset: int) -> tuple[Cursor, int]:
    listing = visit.objects(kind, schema)
    rows = [row for row in listing.rows if matches(*split_table_name(str(row[0]), visit.dialect))]
    return Cursor(listing.columns, None, rows[offset:]), len(rows)


def _matcher(pattern: str) -> Matcher:
    """`%` is a wildcard too, as it is in LIKE."""
    glob = _loosely(pattern).replace("%", "*")
    if "*" not in glob and "?" not in glob:
        glob = f"*{glob}*"

    def matches(schema: str | None, name: str) -> bool:
        return fnmatchcase(_loosely(f"{schema}.{name}" if schema and "." in glob else name), glob)

    return matches


def _loosely(text: str) -> str:
    return text.casefold().translate(_WITHOUT_QUOTES)

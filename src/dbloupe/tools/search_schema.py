"""The `search_schema` tool."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from dbloupe.engines import Dialect
from dbloupe.explore.joins import join_condition
from dbloupe.explore.search.searcher import Found, Searcher
from dbloupe.gate.budget import largest, shorten
from dbloupe.gate.visit import Visit
from dbloupe.model.catalog import Column
from dbloupe.model.values import json_size
from dbloupe.tools.arguments import Argument
from dbloupe.tools.tool import Call, Tool

_QUESTION_CHARS = 2000
_MOST_TABLES = 100
# Of each table, from the most that is shown down to the fewest before tables are given up.
_COLUMN_COUNTS = (30, 15, 6)
_TABLE_COMMENT_CHARS, _COLUMN_COMMENT_CHARS = 300, 160
_NOTHING = "No table has such words. Try other words or list_objects; for a stored value, find_value."


def search_schema_tool(searcher: Searcher) -> Tool:
    return Tool(
        "search_schema",
        "Start here: the tables that answer a question, with their columns and joins.",
        [
            Argument("query", "string", "A question or a few words", required=True),
            Argument("limit", "integer", minimum=1),
        ],
        partial(_run, searcher),
    )


async def _run(searcher: Searcher, call: Call) -> dict[str, Any]:
    question, limit = call.arguments["query"][:_QUESTION_CHARS], min(call.arguments.get("limit", 10), _MOST_TABLES)

    def work(visit: Visit) -> dict[str, Any]:
        reply = partial(
            _reply,
            searcher.search(visit, question, limit, f"{call.connection.name} {call.connection.tenant or ''}"),
            visit.dialect,
        )
        for columns in _COLUMN_COUNTS:
            if json_size(whole := reply(limit, columns)) <= visit.limits.max_bytes:
                return whole
        return reply(largest(limit, lambda count: json_size(reply(count, columns)) <= visit.limits.max_bytes), columns)

    return await call.connection.visit(work)


def _reply(found: Found, dialect: Dialect, count: int, columns: int) -> dict[str, Any]:
    places = found.tables[:count]
    tables = [_table(found, place, dialect, columns) for place in places]
    names = {place: table["name"] for place, table in zip(places, tables, strict=True)}
    joins: dict[str, list[str]] = {"joins": []}
    for link in found.index.links.among(places):
        condition = join_condition(dialect, names[link.table], link.columns, names[link.target], link.target_columns)
        joins.setdefault("joins" if link.declared else "likely_joins", []).append(condition)
    cuts = ["Only the best tables fit (max_bytes)."] * (len(places) < len(found.tables))
    cuts += ["describe_tables has the columns left out."] * any("more_columns" in table for table in tables)
    note = " ".join(filter(None, [*cuts, found.note, "" if found.tables else _NOTHING]))
    remarks = {"truncated": bool(cuts), "indexing": found.indexing, "note": note}
    return {key: remark for key, remark in remarks.items() if remark} | {"tables": tables, **joins}


def _table(found: Found, place: int, dialect: Dialect, most_columns: int) -> dict[str, Any]:
    detail = found.index.tables[place]
    shown = _most_telling(found, place, most_columns)
    facts = {
        "name": dialect.spell_table(detail.table.name),
        "kind": detail.table.kind != "table" and detail.table.kind,
        "comment": shorten(detail.table.comment, _TABLE_COMMENT_CHARS),
        "columns": [_column(column, dialect) for column in shown],
        "more_columns": len(detail.columns) - len(shown),
    }
    return {key: fact for key, fact in facts.items() if fact}


def _most_telling(found: Found, place: int, count: int) -> Sequence[Column]:
    """Keys, and then what the question names, in the table's own order."""
    detail = found.index.tables[place]
    keys = {*detail.primary_key, *(name for link in found.index.links.leaving[place] for name in link.columns)}

    def worth(column: Column) -> float:
        stems = {*found.index.stems(column.name), *found.index.stems((column.comment or "")[:_COLUMN_COMMENT_CHARS])}
        return sum(found.stems.get(stem, 0) for stem in stems) + (column.name in keys)

    if len(detail.columns) <= count:
        return detail.columns
    best = {column.name for column in sorted(detail.columns, key=worth, reverse=True)[:count]}
    return [column for column in detail.columns if column.name in best]


def _column(column: Column, dialect: Dialect) -> str:
    values = column.enum_values and f"One of: {', '.join(column.enum_values)}"
    remarks = [str(shorten(text, _COLUMN_COMMENT_CHARS)) for text in (column.comment, values) if text]
    return f"{dialect.spell(column.name)} {column.type}" + f" -- {'. '.join(remarks)}" * bool(remarks)

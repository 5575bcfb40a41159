"""The `query` tool."""

from msgspec.structs import replace

from dbloupe.explore.advice import note_on_nothing_found, with_advice
from dbloupe.model.results import Rows
from dbloupe.model.values import json_size
from dbloupe.tools.arguments import Argument
from dbloupe.tools.tool import Call, Tool

SQL = Argument("sql", "string", required=True)
PARAMS = Argument("params", "object", "Values for :name placeholders")


async def _query(call: Call) -> Rows:
    sql, params, connection = call.arguments["sql"], call.arguments.get("params", {}), call.connection
    rows = await with_advice(connection, sql, connection.query(sql, params, call.arguments.get("max_rows")))
    if "find_value" in call.offered and (note := note_on_nothing_found(rows, sql, params, connection.dialect)):
        noted = replace(rows, note=f"{rows.note or ''} {note}".strip())
        return noted if json_size(noted) <= connection.limits.max_bytes else rows
    return rows


QUERY = Tool(
    "query",
    "Run one read-only SQL statement. Decimals and huge integers come as exact strings. "
    "If truncated is true, the rows are not the whole result.",
    [SQL, PARAMS, Argument("max_rows", "integer", minimum=1)],
    _query,
)

"""The `query` tool."""

from dbloupe.model.results import Rows
from dbloupe.tools.arguments import Argument
from dbloupe.tools.tool import Call, Tool

SQL = Argument("sql", "string", required=True)
PARAMS = Argument("params", "object", "Values for :name placeholders")


async def _query(call: Call) -> Rows:
    given = call.arguments
    return await call.connection.visit(
        lambda visit: visit.query(given["sql"], given.get("params", {}), given.get("max_rows"))
    )


QUERY = Tool(
    "query",
    "Run one read-only SQL statement. Decimals and huge integers come as exact strings. "
    "If truncated is true, the rows are not the whole result.",
    [SQL, PARAMS, Argument("max_rows", "integer", minimum=1)],
    _query,
)

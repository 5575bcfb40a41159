"""An owner's saved query, as a tool."""

from dbloupe.config.settings import SavedQuery
from dbloupe.gate.connection import Connection
from dbloupe.model.results import Rows
from dbloupe.tools.arguments import Argument
from dbloupe.tools.tool import Call, Tool


def saved_query_tool(name: str, query: SavedQuery, connection: Connection) -> Tool:
    async def run(call: Call) -> Rows:
        # With no advice on an error, which would tell of tables that the list of tools may leave out.
        return await connection.query(query.sql, call.arguments)

    arguments = [Argument(each, kind, required=True, may_be_empty=True) for each, kind in query.params.items()]
    description = query.description or f"A saved query on {connection.name}."
    return Tool(name, description, arguments, run, takes_connection=False, saved=(connection, query.sql))

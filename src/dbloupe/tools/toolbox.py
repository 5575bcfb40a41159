"""The tools that a server offers, and the one place where they are called."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from dbloupe.explore.search.searcher import Searcher
from dbloupe.gate.connection import Connections
from dbloupe.model.errors import ErrorKind, LoupeError, did_you_mean
from dbloupe.tools.arguments import Argument, read_arguments
from dbloupe.tools.describe_tables import DESCRIBE_TABLES
from dbloupe.tools.diagnose import DIAGNOSE
from dbloupe.tools.explain import explain_tool
from dbloupe.tools.find_value import FIND_VALUE
from dbloupe.tools.follow_record import FOLLOW_RECORD
from dbloupe.tools.list_connections import LIST_CONNECTIONS
from dbloupe.tools.list_objects import list_objects_tool
from dbloupe.tools.profile_table import PROFILE_TABLE
from dbloupe.tools.query import QUERY
from dbloupe.tools.reply import Reply, failure, success
from dbloupe.tools.search_schema import search_schema_tool
from dbloupe.tools.tool import Call, Tool

_CONNECTION = Argument("connection", "string")

log = logging.getLogger(__name__)


class Toolbox:
    def __init__(self, connections: Connections) -> None:
        self.connections = connections
        searcher = Searcher(connections.settings.options.search_model, connections.settings.folder)
        tools = [LIST_CONNECTIONS, list_objects_tool(connections), DESCRIBE_TABLES, search_schema_tool(searcher), QUERY]
        tools += [explain_tool(connections), PROFILE_TABLE, FIND_VALUE, FOLLOW_RECORD, DIAGNOSE]
        self.tools: Mapping[str, Tool] = {
            tool.name: self._as_offered(tool) for tool in tools if any(map(tool.offered_by, connections))
        }

    async def call(self, name: str, given: Mapping[str, object], unlisted: Tool | None = None) -> Reply:
        """Every failure comes back as a reply. `unlisted` is a tool that only the server itself may call."""
        connection = self.connections.named(None)
        try:
            tool = unlisted or self._named(name)
            # With one connection the argument is not advertised, but a caller who names it is not wrong.
            arguments = read_arguments([*tool.arguments, _CONNECTION], given)
            connection = self.connections.named(arguments.get("connection"))
            if not tool.offered_by(connection):
                others = ", ".join(each.name for each in self.connections if tool.offered_by(each))
                raise LoupeError(ErrorKind.REFUSED, f"{connection.name} does not offer {name}", f"These do: {others}.")
            result = await tool.run(Call(connection, self.connections, arguments, self.tools))
            return success(result, connection.limits.max_bytes)
        except LoupeError as error:
            return failure(error, connection.limits.max_bytes)
        except Exception as error:
            log.exception("%s failed unexpectedly", name)
            message = f"dbloupe met an unexpected {type(error).__name__}; the server's log has the details"
            return failure(LoupeError(ErrorKind.QUERY_FAILED, message), connection.limits.max_bytes)

    def _named(self, name: str) -> Tool:
        if tool := self.tools.get(name):
            return tool
        advice = did_you_mean(name, self.tools) or f"The tools are: {', '.join(self.tools)}."
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"there is no tool named {name!r}", advice)

    def _as_offered(self, tool: Tool) -> Tool:
        if len(self.connections) == 1 or not tool.takes_connection:
            return tool
        connection = replace(_CONNECTION, description=f"Default: {self.connections.named(None).name}")
        return replace(tool, arguments=[*tool.arguments, connection])

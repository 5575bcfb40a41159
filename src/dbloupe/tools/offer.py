"""Which tools a server offers."""

import logging

from dbloupe.explore.search.searcher import Searcher
from dbloupe.gate.connections import Connections
from dbloupe.model.errors import SettingsError, did_you_mean
from dbloupe.tools.create import CREATE_DATABASE, CREATE_TABLE
from dbloupe.tools.describe_tables import DESCRIBE_TABLES
from dbloupe.tools.diagnose import DIAGNOSE
from dbloupe.tools.explain import explain_tool
from dbloupe.tools.export_query import EXPORT_QUERY
from dbloupe.tools.find_value import FIND_VALUE
from dbloupe.tools.follow_record import FOLLOW_RECORD
from dbloupe.tools.list_connections import LIST_CONNECTIONS
from dbloupe.tools.list_objects import list_objects_tool
from dbloupe.tools.profile_table import PROFILE_TABLE
from dbloupe.tools.query import QUERY
from dbloupe.tools.save_connection import SAVE_CONNECTION
from dbloupe.tools.saved_query import saved_query_tool
from dbloupe.tools.search_schema import search_schema_tool
from dbloupe.tools.tool import Tool
from dbloupe.tools.write import EXECUTE, INSERT_ROWS

log = logging.getLogger(__name__)


def offered_tools(connections: Connections, searcher: Searcher, *, is_shared: bool) -> list[Tool]:
    options = connections.settings.options
    saves = options.save_connections and not is_shared
    switches = {EXPORT_QUERY.name: bool(options.export_dir), SAVE_CONNECTION.name: saves}
    native = [tool for tool in _native(connections, searcher) if switches.get(tool.name, True)]
    saved = [saved_query_tool(name, query, each) for each in connections for name, query in each.queries.items()]
    by_name = {tool.name: tool for tool in (*native, *saved) if any(map(tool.offered_by, connections))}
    return [tool for name, tool in by_name.items() if options.tools is None or name in options.tools]


def check_listed_tools(connections: Connections, searcher: Searcher, *, is_shared: bool) -> None:
    known = [tool.name for tool in _native(connections, searcher)]
    known += [name for each in connections for name in each.queries]
    offered = {tool.name for tool in offered_tools(connections, searcher, is_shared=is_shared)}
    for name in connections.settings.options.tools or ():
        if name not in known:
            advice = did_you_mean(name, known) or ""
            raise SettingsError(f"tools names {name[:80]!r}, and there is no such tool. {advice}")
        if name not in offered:
            log.warning("tools names %s, which the other settings do not offer", name)


def _native(connections: Connections, searcher: Searcher) -> list[Tool]:
    tools = [LIST_CONNECTIONS, list_objects_tool(connections), DESCRIBE_TABLES, search_schema_tool(searcher), QUERY]
    tools += [explain_tool(connections), PROFILE_TABLE, FIND_VALUE, FOLLOW_RECORD, DIAGNOSE]
    return [*tools, EXECUTE, INSERT_ROWS, CREATE_TABLE, CREATE_DATABASE, EXPORT_QUERY, SAVE_CONNECTION]

"""Which tools a server offers."""

import logging

from dbloupe.explore.search.searcher import Searcher
from dbloupe.gate.connection import Connections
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


def offered_tools(connections: Connections) -> list[Tool]:
    options = connections.settings.options
    searcher = Searcher(options.search_model, connections.settings.folder)
    native = [LIST_CONNECTIONS, list_objects_tool(connections), DESCRIBE_TABLES, search_schema_tool(searcher), QUERY]
    native += [explain_tool(connections), PROFILE_TABLE, FIND_VALUE, FOLLOW_RECORD, DIAGNOSE]
    native += [EXECUTE, INSERT_ROWS, CREATE_TABLE, CREATE_DATABASE, EXPORT_QUERY, SAVE_CONNECTION]
    saved = [saved_query_tool(name, query, each) for each in connections for name, query in each.queries.items()]
    switches = {EXPORT_QUERY.name: bool(options.export_dir), SAVE_CONNECTION.name: options.save_connections}
    applying = [tool for tool in native if switches.get(tool.name, True) and any(map(tool.offered_by, connections))]
    by_name = {tool.name: tool for tool in (*applying, *saved)}
    known = [tool.name for tool in (*native, *saved)]
    for name in options.tools or ():
        if name not in known:
            raise SettingsError(
                f"tools names {name[:80]!r}, and there is no such tool. {did_you_mean(name, known) or ''}"
            )
        if name not in by_name:
            log.warning("tools names %s, which the other settings do not offer", name)
    return [tool for name, tool in by_name.items() if options.tools is None or name in options.tools]

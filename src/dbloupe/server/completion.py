"""Completing the names of connections and tables, for prompts and resource templates alike."""

from collections.abc import Mapping

import msgspec
from mcp import types

from dbloupe.tools.toolbox import Toolbox

# The protocol's limit.
_MOST_VALUES = 100


async def complete(toolbox: Toolbox, argument: str, typed: str, others: Mapping[str, str]) -> types.Completion:
    names, is_cut = [], False
    if argument == "connection":
        names = [each.name for each in toolbox.connections if typed.casefold() in each.name.casefold()]
    elif argument == "table" and "list_objects" in toolbox.native:
        reply = await toolbox.call("list_objects", {"pattern": typed, "connection": others.get("connection")})
        if not reply.is_error:
            listing = msgspec.json.decode(reply.text)
            names, is_cut = [row[0] for row in listing["rows"]], listing["truncated"]
    names.sort(key=lambda name: not name.casefold().startswith(typed.casefold()))
    return types.Completion(values=names[:_MOST_VALUES], has_more=is_cut or len(names) > _MOST_VALUES)

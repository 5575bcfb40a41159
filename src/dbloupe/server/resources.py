"""The `dbloupe://` resources. Those that need a database are answered by the tools, and so pass the same gate."""

from urllib.parse import unquote

import msgspec
from mcp import MCPError, types

from dbloupe.server.instructions import instructions
from dbloupe.tools.diagram import DIAGRAM
from dbloupe.tools.reply import Reply
from dbloupe.tools.toolbox import Toolbox

_SCHEME = "dbloupe://"
_JSON = "application/json"
_MARKDOWN = "text/markdown"
_MERMAID = "text/vnd.mermaid"


def list_resources(toolbox: Toolbox) -> list[types.Resource]:
    offered = [("instructions", "The rules in force", _MARKDOWN)]
    for each in toolbox.connections:
        offered.append((f"{each.name}/schema", f"The tables of {each.name}", _JSON))
        offered.append((f"{each.name}/diagram", DIAGRAM.description, _MERMAID))
        offered.append((f"{each.name}/guide", f"Writing SQL for {each.engine_name}", _MARKDOWN))
    return [
        types.Resource(uri=_SCHEME + path, name=path, description=description, mime_type=mime_type)
        for path, description, mime_type in offered
    ]


def list_templates() -> list[types.ResourceTemplate]:
    return [
        types.ResourceTemplate(
            uri_template=_SCHEME + "{connection}/schema/{table}",
            name="table",
            description="One table's columns, keys and indexes",
            mime_type=_JSON,
        )
    ]


async def read_resource(toolbox: Toolbox, uri: str) -> types.TextResourceContents:
    path = [unquote(part) for part in uri.removeprefix(_SCHEME).split("/")] if uri.startswith(_SCHEME) else []
    match path:
        case ["instructions"]:
            return types.TextResourceContents(uri=uri, mime_type=_MARKDOWN, text=instructions(toolbox.connections))
        case [connection, "guide"] if connection in toolbox.connections:
            guide = toolbox.connections.named(connection).guide()
            return types.TextResourceContents(uri=uri, mime_type=_MARKDOWN, text=guide)
        case [connection, "schema"] if connection in toolbox.connections:
            reply = await toolbox.call("list_objects", {"connection": connection})
        case [connection, "schema", table] if connection in toolbox.connections:
            reply = await toolbox.call("describe_tables", {"connection": connection, "tables": [table]})
        case [connection, "diagram"] if connection in toolbox.connections:
            reply = await toolbox.call(DIAGRAM.name, {"connection": connection}, DIAGRAM)
            return types.TextResourceContents(uri=uri, mime_type=_MERMAID, text=msgspec.json.decode(_text(reply, uri)))
        case _:
            raise MCPError(types.INVALID_PARAMS, "Resource not found", {"uri": uri})
    return types.TextResourceContents(uri=uri, mime_type=_JSON, text=_text(reply, uri))


def _text(reply: Reply, uri: str) -> str:
    if reply.is_error:
        raise MCPError(types.INVALID_PARAMS, reply.text, {"uri": uri})
    return reply.text

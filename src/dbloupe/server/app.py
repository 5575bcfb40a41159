"""The MCP server over a toolbox, whatever the transport."""

from collections.abc import Callable, Sequence
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity

from dbloupe import __version__
from dbloupe.model.caller import AnswerAwaitedError
from dbloupe.server.caller import asking, caller_of
from dbloupe.server.completion import complete
from dbloupe.server.instructions import instructions
from dbloupe.server.prompts import get_prompt, list_prompts
from dbloupe.server.resources import list_resources, list_templates, read_resource
from dbloupe.tools.arguments import Argument, object_schema
from dbloupe.tools.tool import Effect, Tool
from dbloupe.tools.toolbox import Toolbox

Context = ServerRequestContext[Any]
Page = types.PaginatedRequestParams | None


def local_server(toolbox: Toolbox) -> Server[Any]:
    security = RequestStateSecurity.ephemeral() if "execute" in toolbox.native else None
    return build_server(lambda context: toolbox, security, instructions(toolbox))


def build_server(
    toolbox_of: Callable[[Context], Toolbox], security: RequestStateSecurity | None, text: str | None = None
) -> Server[Any]:
    """`security` seals a question to the person until its answer comes back. `text` is the instructions."""

    async def on_list_tools(context: Context, page: Page) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_declare, toolbox_of(context).tools.values())))

    async def on_call_tool(
        context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        try:
            reply = await toolbox_of(context).call(call.name, call.arguments or {}, caller_of(context, call))
        except AnswerAwaitedError as awaited:
            return asking(awaited.question)
        return types.CallToolResult(content=[types.TextContent(text=reply.text)], is_error=reply.is_error)

    async def on_list_resources(context: Context, page: Page) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=list_resources(toolbox_of(context)))

    async def on_list_resource_templates(context: Context, page: Page) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=list_templates(toolbox_of(context)))

    async def on_read_resource(context: Context, read: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        return types.ReadResourceResult(contents=[await read_resource(toolbox_of(context), read.uri)])

    async def on_list_prompts(context: Context, page: Page) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=list_prompts(toolbox_of(context)))

    async def on_get_prompt(context: Context, get: types.GetPromptRequestParams) -> types.GetPromptResult:
        return get_prompt(toolbox_of(context), get.name, get.arguments or {})

    async def on_completion(context: Context, asked: types.CompleteRequestParams) -> types.CompleteResult:
        others = (asked.context and asked.context.arguments) or {}
        return types.CompleteResult(
            completion=await complete(toolbox_of(context), asked.argument.name, asked.argument.value, others)
        )

    server = Server(
        "dbloupe",
        version=__version__,
        instructions=text,
        on_list_tools=on_list_tools,
        on_call_tool=on_call_tool,
        on_list_resources=on_list_resources,
        on_list_resource_templates=on_list_resource_templates,
        on_read_resource=on_read_resource,
        on_list_prompts=on_list_prompts,
        on_get_prompt=on_get_prompt,
        on_completion=on_completion,
    )
    # By default it makes a span of each message, for a tracer that dbloupe never sets up.
    server.middleware.clear()
    if security:
        server.middleware.append(RequestStateBoundary(security, default_audience="dbloupe"))
    return server


def _declare(tool: Tool) -> types.Tool:
    return declare_tool(tool.name, tool.description, tool.arguments, tool.effect)


def declare_tool(
    name: str, description: str, arguments: Sequence[Argument], effect: Effect, *, is_open_world: bool = False
) -> types.Tool:
    annotations = types.ToolAnnotations(
        read_only_hint=effect is Effect.READS,
        destructive_hint=effect is Effect.CHANGES,
        idempotent_hint=effect is Effect.READS,
        open_world_hint=is_open_world,
    )
    return types.Tool(
        name=name, description=description, input_schema=object_schema(arguments), annotations=annotations
    )

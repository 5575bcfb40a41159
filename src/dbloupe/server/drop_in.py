"""The MCP server over a drop-in profile, whatever the transport."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from dbloupe import __version__
from dbloupe.compat.profile import Answer, Profile, Resource
from dbloupe.model.caller import AnswerAwaitedError
from dbloupe.model.errors import LoupeError
from dbloupe.server.app import Context, Page, declare_tool
from dbloupe.server.caller import asking, caller_of
from dbloupe.server.prompts import checked_recipe, declare_prompt, prompt_of
from dbloupe.tools.reply import safe_text

_MOST_PROMPT_CHARS = 1_000_000


def drop_in_server(profile: Profile, seen: Callable[[Context], Profile] | None = None) -> Server[Any]:
    """`seen` gives the profile as one request's caller has it."""

    async def on_list_tools(context: Context, page: Page) -> types.ListToolsResult:
        tools = [
            declare_tool(each.name, each.description, each.arguments, each.effect, is_open_world=each.is_open_world)
            for each in profile.tools
        ]
        return types.ListToolsResult(tools=tools)

    async def on_call_tool(
        context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        own = seen(context) if seen else profile
        try:
            return _result(await own.call(call.name, call.arguments or {}, caller_of(context, call)), context)
        except AnswerAwaitedError as awaited:
            return asking(awaited.question)

    # A server announces the capabilities whose handlers it has.
    further = (_resource_handlers(profile) if profile.resources else {}) | (
        _prompt_handlers(profile) if profile.prompts else {}
    )
    server: Server[Any] = Server(
        profile.server_name,
        version=__version__,
        instructions=profile.instructions,
        on_list_tools=on_list_tools,
        on_call_tool=on_call_tool,
        **further,
    )
    if any(tool.asks for tool in profile.tools):
        server.middleware.append(RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience="dbloupe"))
    return server


def _result(answer: Answer, context: Context) -> types.CallToolResult:
    if answer.error_code:
        raise MCPError(answer.error_code, answer.text or "")
    # Before 2026, structured content can only be an object.
    may_be_sent = isinstance(answer.structured, dict) or context.protocol_version in MODERN_PROTOCOL_VERSIONS
    return types.CallToolResult(
        content=[] if answer.text is None else [types.TextContent(text=answer.text)],
        structured_content=answer.structured if may_be_sent else None,
        is_error=answer.is_error,
    )


def _resource_handlers(profile: Profile) -> dict[str, Any]:
    def facts(resource: Resource) -> dict[str, Any]:
        return {"name": resource.name, "description": resource.description, "mime_type": resource.mime_type}

    async def on_list_resources(context: Context, page: Page) -> types.ListResourcesResult:
        fixed = (each for each in profile.resources if "{" not in each.uri)
        return types.ListResourcesResult(resources=[types.Resource(uri=each.uri, **facts(each)) for each in fixed])

    async def on_list_resource_templates(context: Context, page: Page) -> types.ListResourceTemplatesResult:
        templates = [
            types.ResourceTemplate(uri_template=each.uri, **facts(each))
            for each in profile.resources
            if "{" in each.uri
        ]
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def on_read_resource(context: Context, read: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        return types.ReadResourceResult(contents=[await _read(profile, read.uri)])

    return {each.__name__: each for each in (on_list_resources, on_list_resource_templates, on_read_resource)}


async def _read(profile: Profile, uri: str) -> types.TextResourceContents:
    for resource in profile.resources:
        start, is_template, _ = resource.uri.partition("{")
        if uri.startswith(start) if is_template else uri == start:
            try:
                text = await resource.read(*[unquote(uri.removeprefix(start))] * bool(is_template))
            except LoupeError as error:
                raise MCPError(types.INVALID_PARAMS, safe_text(error.message), {"uri": uri}) from None
            return types.TextResourceContents(uri=uri, mime_type=resource.mime_type, text=text)
    raise MCPError(types.INVALID_PARAMS, "Resource not found", {"uri": uri})


def _prompt_handlers(profile: Profile) -> dict[str, Any]:
    recipes = {each.name: each for each in profile.prompts}

    async def on_list_prompts(context: Context, page: Page) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=list(map(declare_prompt, profile.prompts)))

    async def on_get_prompt(context: Context, get: types.GetPromptRequestParams) -> types.GetPromptResult:
        given = get.arguments or {}
        return prompt_of(checked_recipe(recipes, get.name, given, _MOST_PROMPT_CHARS), given)

    return {"on_list_prompts": on_list_prompts, "on_get_prompt": on_get_prompt}

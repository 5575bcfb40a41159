"""The ways back to the person, in both eras of the protocol."""

from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from dbloupe.model.caller import AnswerAwaitedError, Caller

_KEY = "confirm"
_FORM = {"type": "object", "properties": {_KEY: {"type": "boolean", "title": "Run it"}}, "required": [_KEY]}
# The SDK seals this, and ties it to the tool and its arguments.
_ASKED = "asked"


def caller_of(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> Caller:
    session = context.session

    async def ask_now(question: str) -> bool:
        try:
            return _agrees(await session.elicit_form(question, _FORM, related_request_id=context.request_id))
        except MCPError:
            return False

    async def ask_between_calls(question: str) -> bool:
        # A client can send an answer unasked. Only with our own state is it the answer to our question.
        if call.request_state != _ASKED:
            raise AnswerAwaitedError(question)
        return _agrees((call.input_responses or {}).get(_KEY))

    async def report_progress(rows: int) -> None:
        await session.report_progress(rows, None, f"{rows} rows")

    elicitation = session.client_capabilities and session.client_capabilities.elicitation
    # To name no mode is to offer forms.
    if not elicitation or (elicitation.url is not None and elicitation.form is None):
        return Caller(report_progress=report_progress)
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return Caller(confirm=ask_between_calls, report_progress=report_progress)
    return Caller(confirm=ask_now if session.can_send_request else None, report_progress=report_progress)


def asking(question: str) -> types.InputRequiredResult:
    request = types.ElicitRequest(params=types.ElicitRequestFormParams(message=question, requested_schema=_FORM))
    return types.InputRequiredResult(input_requests={_KEY: request}, request_state=_ASKED)


def _agrees(answer: object) -> bool:
    if not isinstance(answer, types.ElicitResult) or answer.action != "accept":
        return False
    return (answer.content or {}).get(_KEY) is True

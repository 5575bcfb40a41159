"""The ways back to the person, in both eras of the protocol."""

from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from dbloupe.model.caller import AnswerAwaitedError, Caller, Question

# The SDK seals this, and ties it to the tool and its arguments.
_ASKED = "asked"


def caller_of(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> Caller:
    session = context.session

    async def ask_now(question: Question) -> object:
        try:
            answer = await session.elicit_form(question.text, _form(question), related_request_id=context.request_id)
        except MCPError:
            return None
        return _value(answer, question)

    async def ask_between_calls(question: Question) -> object:
        # A client can send an answer unasked. Only with our own state is it the answer to our question.
        if call.request_state != _ASKED:
            raise AnswerAwaitedError(question)
        return _value((call.input_responses or {}).get(question.field), question)

    async def report_progress(rows: int) -> None:
        await session.report_progress(rows, None, f"{rows} rows")

    elicitation = session.client_capabilities and session.client_capabilities.elicitation
    # To name no mode is to offer forms.
    if not elicitation or (elicitation.url is not None and elicitation.form is None):
        return Caller(report_progress=report_progress)
    if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return Caller(ask_between_calls, report_progress)
    return Caller(ask_now if session.can_send_request else None, report_progress)


def asking(question: Question) -> types.InputRequiredResult:
    form = types.ElicitRequestFormParams(message=question.text, requested_schema=_form(question))
    return types.InputRequiredResult(
        input_requests={question.field: types.ElicitRequest(params=form)}, request_state=_ASKED
    )


def _form(question: Question) -> dict[str, Any]:
    field = {"type": question.type, "title": question.title}
    return {"type": "object", "properties": {question.field: field}, "required": [question.field]}


def _value(answer: object, question: Question) -> object:
    if not isinstance(answer, types.ElicitResult) or answer.action != "accept":
        return None
    return (answer.content or {}).get(question.field)

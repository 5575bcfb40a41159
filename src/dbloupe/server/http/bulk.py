"""Refusing a body of very many values before the SDK parses it."""

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dbloupe.server.bulk import MAX_VALUES, TOO_MANY_VALUES, values_in


class FewValuesOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        values = 0

        async def counting() -> Message:
            nonlocal values
            message = await receive()
            if (values := values + values_in(message.get("body", b""))) > MAX_VALUES:
                raise HTTPException(413, f"The message {TOO_MANY_VALUES}")
            return message

        await self._app(scope, counting, send)

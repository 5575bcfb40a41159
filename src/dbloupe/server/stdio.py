"""Serving one client over stdin and stdout."""

import asyncio
import signal
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server

from dbloupe.server.pipes import own_pipes
from dbloupe.server.wire import MAX_MESSAGE_BYTES, Wire

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


async def serve_stdio(server: Server[Any], databases: AbstractAsyncContextManager[object]) -> None:
    """Returns when the client has left or a signal has come, and every query has been stopped."""
    loop = asyncio.get_running_loop()
    async with own_pipes(MAX_MESSAGE_BYTES) as pipes, databases:
        with anyio.CancelScope() as serving:
            for name in _STOP_SIGNALS:
                if number := getattr(signal, name, None):
                    signal.signal(number, lambda *_: loop.call_soon_threadsafe(serving.cancel))
            await _run(server, Wire(*pipes))


async def _run(server: Server[Any], streams: Any) -> None:
    # The SDK asks for files, but uses no more of them than a Wire has.
    async with stdio_server(streams, streams) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())

"""Messages over stdin and stdout, one to a line."""

import asyncio
import re
from collections.abc import AsyncIterator

from mcp.types import INVALID_REQUEST

from dbloupe.server.bulk import MAX_VALUES, TOO_MANY_VALUES, values_in

MAX_MESSAGE_BYTES = 8_000_000

# Clients write a request's id either first or last.
_ID = rb'"id"\s*:\s*(\d{1,18}|"[\w-]{1,80}")'
_ID_AT_START = re.compile(rb'\s*\{(?:\s*"\w+"\s*:\s*"[\w./]*"\s*,){0,2}\s*' + _ID)
_ID_AT_END = re.compile(_ID + rb"\s*\}\s*\Z")
_EDGE_BYTES = 200


class Wire:
    """Writing never waits, so that a client which stalls can hold up neither timeouts nor the exit."""

    def __init__(self, incoming: asyncio.StreamReader, outgoing: asyncio.WriteTransport) -> None:
        """The reader's limit is `MAX_MESSAGE_BYTES`."""
        self._incoming, self._outgoing = incoming, outgoing

    async def __aiter__(self) -> AsyncIterator[str]:
        while True:
            line, is_whole = await self._read()
            if not line:
                return
            if not is_whole:
                start, end = line[:_EDGE_BYTES], line[-_EDGE_BYTES:]
                while not is_whole:
                    line, is_whole = await self._read()
                    end = (end + line[-_EDGE_BYTES:])[-_EDGE_BYTES:]
                self._refuse(start, end, f"is larger than {MAX_MESSAGE_BYTES} bytes")
            elif len(line) > MAX_VALUES and values_in(line) > MAX_VALUES:
                self._refuse(line, line[-_EDGE_BYTES:], TOO_MANY_VALUES)
            else:
                yield line.decode("utf-8-sig", errors="replace")

    async def write(self, text: str) -> None:
        self._outgoing.write(text.encode())

    async def flush(self) -> None:
        """The transport sends all that it can at once."""

    async def _read(self) -> tuple[bytes, bool]:
        """A line or the next part of one, and whether that ends it."""
        try:
            return await self._incoming.readuntil(), True
        except asyncio.LimitOverrunError as error:
            return await self._incoming.readexactly(error.consumed), False
        except asyncio.IncompleteReadError as error:
            return error.partial, True
        except OSError:
            return b"", True

    def _refuse(self, start: bytes, end: bytes, reason: str) -> None:
        found = _ID_AT_START.match(start) or _ID_AT_END.search(end)
        self._outgoing.write(
            b'{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"The message %s"}}\n'
            % (found[1] if found else b"null", INVALID_REQUEST, reason.encode())
        )

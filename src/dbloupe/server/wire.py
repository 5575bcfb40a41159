"""The process's own stdin and stdout, kept for the protocol alone."""

import asyncio
import os
import re
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Self

from mcp.types import INVALID_REQUEST

MAX_MESSAGE_BYTES = 8_000_000

_MESSAGES_READ_AHEAD = 8
_FLUSH_SECONDS = 2
# Clients write a request's id either first or last.
_ID = rb'"id"\s*:\s*(\d{1,18}|"[\w-]{1,80}")'
_ID_AT_START = re.compile(rb'\s*\{(?:\s*"\w+"\s*:\s*"[\w./]*"\s*,){0,2}\s*' + _ID)
_ID_AT_END = re.compile(_ID + rb"\s*\}\s*\Z")
_EDGE_BYTES = 200


class Wire:
    """Reads and writes on daemon threads, so that a client which stalls can hold up neither timeouts nor the exit."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        # Never restored: whatever a driver or child prints, even at exit, goes to stderr.
        os.dup2(2, 1)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        self._incoming: asyncio.Queue[bytes] = asyncio.Queue()
        self._room = threading.Semaphore(_MESSAGES_READ_AHEAD)
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        self._writer = threading.Thread(target=self._write_all, name="dbloupe-stdout", daemon=True)

    def __enter__(self) -> Self:
        threading.Thread(target=self._read_all, name="dbloupe-stdin", daemon=True).start()
        self._writer.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._outgoing.put(b"")
        self._writer.join(_FLUSH_SECONDS)

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._incoming.get():
            self._room.release()
            yield line.decode("utf-8-sig", errors="replace")

    async def write(self, text: str) -> None:
        self._outgoing.put(text.encode())

    async def flush(self) -> None:
        """The writer flushes each message."""

    def _read_all(self) -> None:
        with suppress(OSError):
            while line := self._input.readline(MAX_MESSAGE_BYTES):
                if len(line) == MAX_MESSAGE_BYTES and not line.endswith(b"\n"):
                    self._refuse_oversized(line)
                    continue
                self._room.acquire()
                self._deliver(line)
        self._deliver(b"")

    def _refuse_oversized(self, start: bytes) -> None:
        end = start[-_EDGE_BYTES:]
        while not end.endswith(b"\n") and (more := self._input.readline(MAX_MESSAGE_BYTES)):
            end = (end + more[-_EDGE_BYTES:])[-_EDGE_BYTES:]
        found = _ID_AT_START.match(start) or _ID_AT_END.search(end)
        self._outgoing.put(
            b'{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"The message is larger than %d bytes"}}\n'
            % (found[1] if found else b"null", INVALID_REQUEST, MAX_MESSAGE_BYTES)
        )

    def _write_all(self) -> None:
        try:
            with self._output:
                while message := self._outgoing.get():
                    self._output.write(message)
                    self._output.flush()
        except OSError:
            # Nobody is listening, which is the client leaving.
            self._deliver(b"")

    def _deliver(self, line: bytes) -> None:
        # These threads may outlive the event loop.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._incoming.put_nowait, line)

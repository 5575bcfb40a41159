"""The process's own stdin and stdout, kept for the protocol alone and put on the event loop."""

import asyncio
import os
import socket
import stat
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from io import FileIO

_FLUSH_SECONDS = 2
_PIECE_BYTES = 1 << 16


class _Output(asyncio.Protocol):
    def __init__(self, incoming: asyncio.StreamReader) -> None:
        self._incoming = incoming
        self.closed = asyncio.Event()

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()
        # Nobody is listening, which is the client leaving.
        self._incoming.set_exception(BrokenPipeError())


@asynccontextmanager
async def own_pipes(longest_line: int) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.WriteTransport]]:
    loop, (source, sink) = asyncio.get_running_loop(), _taken_over()
    incoming = asyncio.StreamReader(longest_line)
    reading, output, relay = asyncio.StreamReaderProtocol(incoming), _Output(incoming), None
    outgoing: asyncio.WriteTransport
    if _loop_can_watch(source, sink):
        await loop.connect_read_pipe(lambda: reading, source)
        outgoing, _ = await loop.connect_write_pipe(lambda: output, sink)
    else:
        (inward, near_in), (near_out, outward) = socket.socketpair(), socket.socketpair()
        _relay(source.read, inward.sendall, inward)
        relay = _relay(outward.recv, lambda piece: _write_whole(sink, piece), outward)
        await loop.create_connection(lambda: reading, sock=near_in)
        outgoing, _ = await loop.create_connection(lambda: output, sock=near_out)
    try:
        yield incoming, outgoing
    finally:
        outgoing.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(output.closed.wait(), _FLUSH_SECONDS)
        if relay:
            relay.join(_FLUSH_SECONDS)


def _taken_over() -> tuple[FileIO, FileIO]:
    source, sink = FileIO(os.dup(0), "r"), FileIO(os.dup(1), "w")
    # Never restored: whatever a driver or child prints, even at exit, goes to stderr.
    os.dup2(2, 1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    return source, sink


def _loop_can_watch(source: FileIO, sink: FileIO) -> bool:
    """Not on Windows, nor a file. It would leave a terminal non-blocking, and misread a socket that goes both ways."""
    ends = os.fstat(source.fileno()), os.fstat(sink.fileno())
    are_pipes = all(stat.S_ISFIFO(end.st_mode) or stat.S_ISSOCK(end.st_mode) for end in ends)
    return sys.platform != "win32" and are_pipes and not os.path.samestat(*ends)


def _relay(read: Callable[[int], bytes], write: Callable[[bytes], object], own_end: socket.socket) -> threading.Thread:
    def copy() -> None:
        with own_end, suppress(OSError):
            while piece := read(_PIECE_BYTES):
                write(piece)

    # A daemon, since nothing can interrupt a read from a terminal.
    thread = threading.Thread(target=copy, name="dbloupe-stdio", daemon=True)
    thread.start()
    return thread


def _write_whole(sink: FileIO, piece: bytes) -> None:
    while piece:
        piece = piece[sink.write(piece) :]

"""All that dbloupe needs of pycubrid's private interface. Its cursors have no timeout, no cancel and no plans."""

import datetime
import socket
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pycubrid import protocol
from pycubrid.connection import Connection
from pycubrid.constants import CUBRIDDataType
from pycubrid.packet import PacketReader, PacketWriter

from dbloupe.engines.contract import Login
from dbloupe.engines.cubrid.options import Options
from dbloupe.model.deadline import Deadline

Request = TypeVar("Request")

# One zero date would cost the driver a whole page of rows, so these types are fetched as bytes.
DATE_TYPES = frozenset(kind.value for kind in CUBRIDDataType if kind.name.startswith(("DATE", "TIMESTAMP")))
# Time for the server to report its own timeout, and for the rollback after it.
_GRACE_SECONDS = 5
_GET_QUERY_INFO = 24
_NULL_ARGUMENT = struct.pack(">ibi", 1, CUBRIDDataType.NULL, 0)


class Link(Connection):
    """A connection that never reconnects by itself, since that would lose its settings unnoticed."""

    def __init__(self, options: Options, login: Login) -> None:
        self._address = (login.tunnel.name, login.tunnel.port or options.port) if login.tunnel else None
        seconds = login.deadline.milliseconds_left / 1000
        super().__init__(
            *(options.host, options.port, options.database, options.user, login.password or ""),
            ssl=options.tls,
            charset=options.codec,
            connect_timeout=seconds,
            read_timeout=seconds,
            no_backslash_escapes=True,
        )

    def send(self, request: Request, deadline: Deadline) -> Request:
        """The reply is parsed into the request."""
        if self._socket:
            self._socket.settimeout(deadline.seconds_left + _GRACE_SECONDS)
        self._send_and_receive(request, allow_reconnect=False)
        return request

    def run(self, prepared: protocol.PreparePacket, deadline: Deadline) -> protocol.ExecutePacket:
        """Unlike a cursor's request, this one never goes on to a second statement."""
        request = _Execute(prepared.query_handle, prepared.statement_type, False, self._protocol_version, True)
        request.columns = _with_dates_as_bytes(prepared.columns)
        request.marks, request.milliseconds = prepared.bind_count, min(deadline.milliseconds_left, 2**31 - 1)
        return self.send(request, deadline)

    def interrupt(self) -> None:
        """Asks the broker, on a connection of its own, to signal the process that serves this one."""
        with self._create_socket(self._host, self._port) as side:
            side.sendall(b"QC" + self._process_id + struct.pack(">HH", self._local_port, 0))
            side.recv(4)

    def abandon(self) -> None:
        self._drop_connection()

    def _create_socket(self, host: str, port: int) -> socket.socket:
        return super()._create_socket(*(self._address or (host, port)))

    def _recv_exact(self, sock: socket.socket, size: int) -> bytearray:
        received = super()._recv_exact(sock, size)
        # The last thing read while connecting is the login's reply, whose process id the driver discards.
        if not self._connected:
            self._process_id, self._local_port = bytes(received[4:8]), sock.getsockname()[1]
        return received


class _Execute(protocol.ExecutePacket):
    marks: int
    milliseconds: int

    def write(self, cas_info: bytes) -> bytes:
        # The driver ends with a timeout of 0. The broker then wants a value for each ? that it counted, even in names.
        body = super().write(cas_info)[8:-4] + struct.pack(">i", self.milliseconds) + _NULL_ARGUMENT * self.marks
        return struct.pack(">i", len(body)) + cas_info + body


class PlanRequest(protocol._CasPacket):
    """Compiles a statement at an optimisation level at which nothing runs."""

    def __init__(self, sql: str) -> None:
        self._sql = sql
        self.text = ""

    def write(self, cas_info: bytes) -> bytes:
        writer = PacketWriter(encoding=self.encoding)
        writer._write_byte(_GET_QUERY_INFO)
        writer.add_int(0)
        writer.add_byte(1)
        writer._write_null_terminated_string(self._sql)
        return writer.finalize(cas_info)

    def parse(self, data: bytes) -> None:
        reader, _ = self._parse_response(data)
        self.text = reader._parse_lenient_text(reader.bytes_remaining())


def read_date(kind: int, raw: bytes) -> datetime.date:
    date: Any = protocol._read_value(PacketReader(raw), kind, len(raw))
    assert isinstance(date, datetime.date)
    return date


def _with_dates_as_bytes(columns: Sequence[protocol.ColumnMetaData]) -> list[protocol.ColumnMetaData]:
    return [
        replace(each, column_type=CUBRIDDataType.BIT) if each.column_type in DATE_TYPES else each for each in columns
    ]

"""PyMySQL's connection, with a deadline and results that can be left. All use of its private names is here."""

import socket
import ssl
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pymysql
from pymysql.constants import CLIENT

from dbloupe.engines.mysql.errors import connect_error, query_error
from dbloupe.engines.mysql.options import Target
from dbloupe.engines.mysql.tls import Mode
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError

RawRow = Sequence[bytes | None]

_COM_RESET_CONNECTION = 0x1F
# Leaves time for the server's own timeout, or for a cancel, to end a query in good order.
_GRACE_SECONDS = 2.0


class _Connection(pymysql.Connection):
    def __init__(self, target: Target) -> None:
        self._tls_context = target.tls_context
        super().__init__(
            host=target.host,
            port=target.port,
            unix_socket=target.socket,
            user=target.user,
            # PyMySQL would encode text as Latin-1, and the server compares UTF-8.
            password=target.password.encode(errors="surrogateescape"),
            database=target.database,
            ssl=target.tls_context if target.tls_mode >= Mode.REQUIRED else None,
            ssl_disabled=target.tls_mode is Mode.DISABLED,
            charset="utf8mb4",
            use_unicode=False,
            conv={},
            autocommit=None,
            # An UPDATE then counts the rows that it finds, as on other engines, and not only those that differ.
            client_flag=CLIENT.FOUND_ROWS,
            program_name="dbloupe",
            defer_connect=True,
        )

    def _create_ssl_ctx(self, options: object) -> ssl.SSLContext:
        """PyMySQL's own would take a tenth of a second to load authorities, and then not use them."""
        return self._tls_context


class Wire:
    """Values are bytes as the server sent them. Neither a second statement nor LOAD DATA LOCAL is ever enabled."""

    def __init__(self, target: Target, deadline: Deadline) -> None:
        self._driver: Any = _Connection(target)
        self._driver.connect_timeout = self._wait_at_most(deadline.seconds_left)
        try:
            self._driver.connect(self._through_tunnel(target))
        # Beside its own errors, PyMySQL lets through those of parsing what another kind of server said.
        except (pymysql.Error, OSError, RuntimeError, ValueError, IndexError, struct.error) as error:
            raise connect_error(error, target) from None
        self.id: int = self._driver.thread_id()  # type: ignore[no-untyped-call]

    @property
    def is_open(self) -> bool:
        return bool(self._driver.open)

    @property
    def has_rows_left(self) -> bool:
        return bool(self._driver._result and self._driver._result.unbuffered_active)

    @property
    def affected_rows(self) -> int:
        return int(self._driver._result.affected_rows)

    @property
    def warning_count(self) -> int:
        return int(self._driver._result.warning_count)

    def send(self, sql: str, deadline: Deadline) -> Sequence[Any]:
        """The result's columns; none for a statement that has no result."""
        deadline.check()
        self._wait_at_most(deadline.seconds_left + _GRACE_SECONDS)
        with self._translating(deadline):
            self._driver.query(sql, unbuffered=True)
        return self._driver._result.fields if self.has_rows_left else ()

    def rows(self, deadline: Deadline) -> Iterator[RawRow]:
        with self._translating(deadline):
            yield from iter(self._driver._result._read_rowdata_packet_unbuffered, None)
        # SLEEP and BENCHMARK swallow the server's timeout, and answer as if they had run their course.
        deadline.check()

    def ask(self, sql: str, deadline: Deadline) -> list[list[str]]:
        """A short answer, as text."""
        self.send(sql, deadline)
        return [[(value or b"").decode(errors="replace") for value in row] for row in self.rows(deadline)]

    def skip_rows(self, patience: Deadline) -> bool:
        """Whether the result ended in time. If not, the query may still be running, and the wire is of no more use."""
        self._wait_at_most(patience.seconds_left)
        try:
            while not self._driver._read_packet().is_eof_packet():
                if patience.expired:
                    return False
        except pymysql.Error:
            return self.is_open
        self._driver._result.unbuffered_active = False
        return True

    def reset(self, deadline: Deadline) -> None:
        """Has the server forget the session's variables, locks and settings."""
        with self._translating(deadline):
            self._driver._execute_command(_COM_RESET_CONNECTION, b"")
            self._driver._read_ok_packet()

    def hang_up(self) -> None:
        """Wakes the thread that waits on this wire. Safe from any thread."""
        if open_socket := self._driver._sock:
            with suppress(OSError):
                # Not the TLS socket's own method, which drops state that the other thread is using.
                socket.socket.shutdown(open_socket, socket.SHUT_RDWR)

    def close(self) -> None:
        if self._driver._result:
            # Or PyMySQL would read the rest of the result when it collects the object.
            self._driver._result.unbuffered_active = False
        if self.is_open:
            self._driver.close()

    def _wait_at_most(self, seconds: float) -> float:
        # A socket takes 0 for "do not wait".
        self._driver._read_timeout = self._driver._write_timeout = seconds = max(seconds, 0.001)
        return seconds

    def _through_tunnel(self, target: Target) -> socket.socket | None:
        """The driver keeps the real host's name, and checks the certificate against that."""
        if not target.tunnel:
            return None
        entrance = socket.create_connection((target.tunnel.name, target.tunnel.port), self._driver.connect_timeout)
        entrance.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return entrance

    @contextmanager
    def _translating(self, deadline: Deadline) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            failure = query_error(error)
            if failure.kind is ErrorKind.CONNECTION:
                self.close()
            deadline.check()
            raise failure from None
        except UnicodeDecodeError:
            self.close()
            raise LoupeError(ErrorKind.QUERY_FAILED, "a column's name is not valid text", "Name it with AS.") from None

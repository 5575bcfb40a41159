"""A CUBRID broker on loopback that relays to a real one and records it, or else replays what was recorded.

The real driver speaks to it, so only the server is absent. A reply is found by what was asked, never by when.
"""

import base64
import itertools
import json
import socket
import struct
import threading
import zlib
from contextlib import ExitStack, suppress
from typing import NamedTuple

# Stands for whatever the real database is called.
DATABASE = "test"

_REQUESTS = {1: "end", 2: "prepare", 3: "execute", 6: "close", 8: "fetch", 24: "plan", 31: "leave", 37: "lob"}
_LOGIN_BYTES = 628
_TLS_MISMATCH = -1103
_INTERRUPTED = struct.pack(">ii", -2, -4)
_TIMEOUT_ARGUMENT = 9


class Question(NamedTuple):
    user: str
    sql: str
    # What the answer depends on besides: the statements that changed the database since the test began.
    after: tuple[str, ...]
    # The request's name, and each argument that is the same on every run.
    request: str


def load(file):
    return {
        Question(line["user"], line["sql"], tuple(line["after"]), request): zlib.decompress(base64.b64decode(reply))
        for line in map(json.loads, file.read_bytes().splitlines())
        for request, reply in line["replies"].items()
    }


def save(file, replies):
    with file.open("w", encoding="utf-8", newline="\n") as output:
        for (user, sql, after), asked in itertools.groupby(sorted(replies), lambda question: question[:3]):
            packed = {each.request: base64.b64encode(zlib.compress(replies[each], 9)).decode() for each in asked}
            line = {"user": user, "sql": sql, "after": after, "replies": packed}
            print(json.dumps(line, ensure_ascii=False), file=output)


def framed(reply):
    """The length leaves out the four bytes of status with which a reply begins."""
    return struct.pack(">i", len(reply) - 4) + reply


class ReplayBroker:
    """With `real`, a (host, port, database), it relays and adds to `replies`."""

    def __init__(self, replies, real=None):
        self.replies, self.real = replies, real
        self.clients = {}
        self._numbers = itertools.count(1)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.reset()

    def reset(self):
        self.changes, self.asked, self.unrecorded = [], [], []
        # An SSL context, to act as a broker with SSL=ON.
        self.tls = None
        # From a question and its reply to the bytes that are sent. If they are too few, the broker then hangs up.
        self.tamper = lambda question, reply: framed(reply)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *failure):
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.hang_up()

    def hang_up(self):
        for client in list(self.clients.values()):
            client.interrupted.set()
            with suppress(OSError):
                client.socket.shutdown(socket.SHUT_RDWR)

    def is_executing(self):
        return any(client.executing for client in list(self.clients.values()))

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, connection):
        with suppress(OSError, EOFError), ExitStack() as cleanup:
            greeting = _receive(cleanup.enter_context(connection), 10)
            upstream = self.real and cleanup.enter_context(socket.create_connection(self.real[:2]))
            if greeting.startswith(b"QC"):
                connection.sendall(self._interrupt(greeting, upstream))
            elif greeting.startswith(b"CUBRS") != bool(self.tls):
                connection.sendall(struct.pack(">i", _TLS_MISMATCH))
            else:
                connection.sendall(bytes(4))
                if upstream:
                    upstream.sendall(b"CUBRK" + greeting[5:])
                    assert _receive(upstream, 4) == bytes(4), "a broker that redirects to another port is not relayed"
                if self.tls:
                    connection = cleanup.enter_context(self.tls.wrap_socket(connection, server_side=True))
                number = next(self._numbers)
                self.clients[number] = _Client(self, number, connection, upstream)
                cleanup.callback(self.clients.pop, number)
                self.clients[number].serve()

    def _interrupt(self, request, upstream):
        if upstream:
            upstream.sendall(request)
            return _receive(upstream, 4)
        client = self.clients.get(int.from_bytes(request[2:6]))
        if client and client.executing:
            client.interrupted.set()
        return bytes(4)


class _Client:
    def __init__(self, broker, number, connection, upstream):
        self._broker, self._number, self._upstream = broker, number, upstream
        self.socket = connection
        self.interrupted, self.executing = threading.Event(), False
        self._prepared, self._last_executed, self._settled = {}, "", False

    def serve(self):
        self._log_in(_receive(self.socket, _LOGIN_BYTES))
        while True:
            message = _receive_frame(self.socket)
            question, milliseconds = self._question(_REQUESTS[message[4]], list(_arguments(message[5:])))
            reply = self._reply(question, framed(message))
            if question.request.startswith("prepare"):
                self._prepared[reply[4:8]] = question.sql
            elif reply[4:12] == _INTERRUPTED and not self._upstream:
                self._work_until_stopped(milliseconds)
            self._send(question, reply)

    def _log_in(self, message):
        database, self._user, password = (message[at : at + 32].rstrip(b"\0").decode() for at in (0, 32, 64))
        if self._upstream and database == DATABASE:
            message = self._broker.real[2].encode().ljust(32, b"\0") + message[32:]
        question = Question(self._user, "", (), f"login {database} {password}")
        reply = self._reply(question, message)
        # A cancel finds its query by this process id.
        if not self._upstream and int.from_bytes(reply[4:8], signed=True) >= 0:
            reply = reply[:4] + self._number.to_bytes(4) + reply[8:]
        self._send(question, reply)

    def _question(self, name, arguments):
        sql, milliseconds = "", 0
        if name in {"prepare", "plan"}:
            sql = arguments.pop(0 if name == "prepare" else -1)[:-1].decode(errors="backslashreplace")
        if name == "execute":
            milliseconds = int.from_bytes(arguments.pop(_TIMEOUT_ARGUMENT))
        if name in {"execute", "fetch"}:
            sql = self._prepared[arguments.pop(0)]
        if name == "close":
            del self._prepared[arguments.pop(0)]
        # A connection may be opened at any moment, so what it asks in its first transaction depends on nothing.
        after = tuple(self._broker.changes) if sql and self._settled else ()
        self._settled |= name == "end"
        if name == "execute":
            after += (self._last_executed,) * (sql == "SHOW TRACE")
            self._last_executed = sql
        numbers = (str(int.from_bytes(each) if len(each) <= 8 else zlib.crc32(each)) for each in arguments)
        return Question(self._user, sql, after, " ".join([name, *numbers])), milliseconds

    def _reply(self, question, message):
        broker = self._broker
        broker.asked.append(question)
        if self._upstream:
            self._upstream.sendall(message)
            reply = _receive_frame(self._upstream)
            broker.replies.setdefault(question, reply)
            return reply
        if question not in broker.replies:
            broker.unrecorded.append(question)
            raise EOFError
        return broker.replies[question]

    def _work_until_stopped(self, milliseconds):
        """As on the real server, only the request's own timeout or a cancel ends the query; hanging up does not."""
        self.executing = True
        self.interrupted.wait(milliseconds / 1000 or None)
        self.interrupted.clear()
        self.executing = False

    def _send(self, question, reply):
        self.socket.sendall(sent := self._broker.tamper(question, reply))
        if len(sent) < 8 + int.from_bytes(sent[:4]):
            raise EOFError


def _arguments(body):
    while body:
        end = 4 + int.from_bytes(body[:4])
        yield body[4:end]
        body = body[end:]


def _receive_frame(connection):
    return _receive(connection, int.from_bytes(_receive(connection, 4)) + 4)


def _receive(connection, size):
    received = b""
    while len(received) < size:
        if not (part := connection.recv(size - len(received))):
            raise EOFError
        received += part
    return received

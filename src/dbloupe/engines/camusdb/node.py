"""One session's requests to one node, each with the token that it needs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

import msgspec
from msgspec.json import Decoder

from dbloupe.engines.camusdb.errors import Outcome, read_rejection
from dbloupe.engines.camusdb.results import LINE, Line
from dbloupe.engines.camusdb.shared_token import SharedToken
from dbloupe.engines.contract import Login
from dbloupe.engines.http.address import Address
from dbloupe.engines.http.client import HttpClient
from dbloupe.engines.http.failures import malformed
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import LoginRefusedError, LoupeError

T = TypeVar("T")

# A snapshot that takes no locks.
READ_ONLY = {"isolationLevel": "Serializable", "transactionMode": "ReadOnly"}
# Its own time, since the call's may be over. Should it fail, the server rolls back after five idle minutes.
_ROLLBACK_SECONDS = 2.0


class SecretRefusedError(LoginRefusedError):
    """What was refused is the password or ready-made token itself, so only another one can help."""


class _Granted(Outcome):
    token: str | None = None
    expires_in_seconds: float | None = None


class _Begun(Outcome):
    time: int | None = msgspec.field(name="txnIdPT", default=None)
    counter: int = msgspec.field(name="txnIdCounter", default=0)


class _Changed(Outcome):
    rows: int = 0


class _Identity(msgspec.Struct):
    version: str


class _Stats(msgspec.Struct):
    node: _Identity


_OUTCOME, _GRANTED, _BEGUN, _STATS = Decoder(Outcome), Decoder(_Granted), Decoder(_Begun), Decoder(_Stats)
_CHANGED = Decoder(_Changed)


class Node:
    """With a `user`, the login's password is traded for a token. Without one, it is the token."""

    def __init__(
        self, address: Address, connect_seconds: float, user: str | None, login: Login, token: SharedToken
    ) -> None:
        self._address, self._connect_seconds, self._login = address, connect_seconds, login
        self._client = self._new_client()
        self._user, self._secret, self._token = user, login.password, token

    @contextmanager
    def transaction(
        self, database: str | None, deadline: Deadline, mode: Mapping[str, object] = READ_ONLY
    ) -> Iterator[Mapping[str, object]]:
        """Rolled back at the end, which after a commit does nothing. Gives the fields that put a request inside it."""
        begun = self._call(self._client, "/start-transaction", {"databaseName": database, **mode}, _BEGUN, deadline)
        begun.check()
        if begun.time is None:
            raise malformed("it names no transaction")
        handle = {"databaseName": database, "txnIdPT": begun.time, "txnIdCounter": begun.counter}
        try:
            yield handle
        finally:
            self._roll_back(handle)

    @contextmanager
    def stream(self, query: Mapping[str, object], deadline: Deadline) -> Iterator[Iterator[Line]]:
        """Leaving before the end drops the connection, which is what stops the query on the server."""
        with ExitStack() as reply:

            def send(token: str | None) -> Iterator[Line]:
                lines = self._client.lines("/execute-sql-query-stream", query, LINE, deadline, token=token)
                return reply.enter_context(lines)

            yield self._with_token(self._client, send, deadline)

    def change(self, path: str, body: Mapping[str, object], deadline: Deadline) -> int:
        """For the writer alone. Gives the rows affected, where the route counts any."""
        changed = self._call(self._client, path, body, _CHANGED, deadline)
        changed.check()
        return changed.rows

    def version(self, deadline: Deadline) -> str:
        return self._call(self._client, "/v1/admin/stats", None, _STATS, deadline).node.version

    def cancel(self) -> None:
        self._client.cancel()

    def close(self) -> None:
        self._client.close()

    def _new_client(self) -> HttpClient:
        return HttpClient(self._address, replace(self._login, deadline=Deadline(self._connect_seconds)), read_rejection)

    def _roll_back(self, handle: Mapping[str, object]) -> None:
        deadline = Deadline(_ROLLBACK_SECONDS)
        try:
            self._call(self._client, "/rollback-transaction", handle, _OUTCOME, deadline)
        except LoupeError:
            # A client that was cancelled sends nothing more.
            with suppress(LoupeError), closing(self._new_client()) as client:
                self._call(client, "/rollback-transaction", handle, _OUTCOME, deadline)

    def _call(self, client: HttpClient, path: str, body: object, decoder: Decoder[T], deadline: Deadline) -> T:
        return self._with_token(client, lambda token: client.json(path, body, decoder, deadline, token=token), deadline)

    def _with_token(self, client: HttpClient, send: Callable[[str | None], T], deadline: Deadline) -> T:
        if not (self._user and self._secret):
            with _on_the_secret():
                return send(self._secret)

        def log_in() -> tuple[str, float | None]:
            with _on_the_secret():
                granted = client.json("/login", {"user": self._user, "password": self._secret}, _GRANTED, deadline)
                granted.check()
            if not granted.token:
                raise malformed("it holds no token")
            return granted.token, granted.expires_in_seconds

        token = self._token.get(log_in, deadline)
        try:
            return send(token)
        except LoginRefusedError:
            # Revoked. The server checks the token before all else, so nothing has run.
            return send(self._token.get(log_in, deadline, refused=token))


@contextmanager
def _on_the_secret() -> Iterator[None]:
    try:
        yield
    except LoginRefusedError as error:
        raise SecretRefusedError(error.message, error.suggestion or "") from None

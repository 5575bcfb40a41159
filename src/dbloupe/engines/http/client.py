"""One session's HTTP connection: JSON in and out, bounded in size and time, and dropped on `cancel`."""

import re
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import httpx2
import msgspec
from msgspec.json import Decoder

from dbloupe import __version__
from dbloupe.config.url import Host
from dbloupe.engines.contract import Login
from dbloupe.engines.http.address import Address
from dbloupe.engines.http.failures import Rejection, UnreachableError, advice_for_no_answer, malformed, seconds_to_wait
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError, StaleConnectionError

T = TypeVar("T")

# Of one JSON document, be it a whole reply or a line of a stream, after decompression.
MAX_DOCUMENT_BYTES = 32_000_000
_MAX_REJECTION_BYTES = 256_000
_TOKEN = re.compile(r"[!-~]+")


class HttpClient:
    """Makes one request at a time: a GET where `body` is None, else a POST. Every failure is a `LoupeError`.

    `read_rejection` turns a reply that is not 2xx into the error to raise. A redirect is one of those.
    """

    def __init__(
        self, address: Address, login: Login, read_rejection: Callable[[Rejection], LoupeError] = Rejection.error
    ) -> None:
        if login.password:
            address.check_secret_may_travel()
        self._address = address
        self._dialled = login.tunnel or Host(address.host, address.port)
        self._connect_seconds = login.deadline.seconds_left
        self._read_rejection = read_rejection
        self._socket: socket.socket | None = None
        self._cancelled = False
        self._newly_connected = False
        # False after a cancel or a failure to connect; for `Session.usable`.
        self.usable = True
        self._client = httpx2.Client(
            verify=_tls_context(address),
            # A proxy from the environment only ever carries TLS, and cannot reach this machine's loopback.
            trust_env=address.tls and not address.is_loopback and not login.tunnel,
            follow_redirects=False,
            headers={"User-Agent": f"dbloupe/{__version__}", "Content-Type": "application/json"},
        )

    def json(self, path: str, body: object, decoder: Decoder[T], deadline: Deadline, *, token: str | None = None) -> T:
        with self._reply(path, body, deadline, token) as chunks:
            document = bytearray()
            for chunk in chunks:
                document += chunk
                _check_size(document)
        return _decode(document, decoder)

    @contextmanager
    def lines(
        self, path: str, body: object, decoder: Decoder[T], deadline: Deadline, *, token: str | None = None
    ) -> Iterator[Iterator[T]]:
        """One document for each line, as it arrives. Leaving before the end drops the connection.

        HTTP cannot always tell a stream that broke off from one that ended: look for the protocol's own last line.
        """
        with self._reply(path, body, deadline, token) as chunks:
            yield (_decode(line, decoder) for line in _split_lines(chunks) if line.strip())

    def cancel(self) -> None:
        """From any thread. The server sees a disconnect, and no later request is sent."""
        self._cancelled, self.usable = True, False
        if connected := self._socket:
            with suppress(OSError):
                # SSLSocket's own shutdown first takes TLS off the socket, which another thread may be writing to.
                socket.socket.shutdown(connected, socket.SHUT_RDWR)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _reply(self, path: str, body: object, deadline: Deadline, token: str | None) -> Iterator[Iterator[bytes]]:
        self._check_still_wanted(deadline)
        self._newly_connected = False
        try:
            response = self._client.send(self._request(path, body, deadline, token), stream=True)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            self._check_still_wanted(deadline)
            raise self._unanswered(error) from None
        try:
            chunks = self._chunks(response, deadline)
            if not response.is_success:
                wait = seconds_to_wait(response.headers.get("Retry-After", ""))
                raise self._read_rejection(Rejection(response.status_code, _start_of(chunks), wait))
            yield chunks
        finally:
            response.close()

    def _request(self, path: str, body: object, deadline: Deadline, token: str | None) -> httpx2.Request:
        address, scheme = self._address, "https" if self._address.tls else "http"
        url = httpx2.URL(f"{scheme}://{address}{address.prefix}{path}")
        headers = {"Host": url.netloc.decode()}
        if token:
            address.check_secret_may_travel()
            if not _TOKEN.fullmatch(token.strip()):
                raise LoginRefusedError("the token holds a space or a character that no token has", "Copy it again.")
            headers["Authorization"] = f"Bearer {token.strip()}"
        seconds = deadline.milliseconds_left / 1000
        return self._client.build_request(
            "GET" if body is None else "POST",
            url.copy_with(host=self._dialled.name, port=self._dialled.port),
            content=None if body is None else _encode(body),
            headers=headers,
            timeout=httpx2.Timeout(seconds, connect=min(seconds, self._connect_seconds)),
            extensions={"trace": self._watch_socket, "sni_hostname": url.raw_host.decode()},
        )

    def _watch_socket(self, event: str, details: dict[str, Any]) -> None:
        """The library's trace is the one place that shows the socket before a reply has begun."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
            self._newly_connected = True
            if self._cancelled:
                self.cancel()

    def _chunks(self, response: httpx2.Response, deadline: Deadline) -> Iterator[bytes]:
        try:
            for chunk in response.iter_bytes():
                self._check_still_wanted(deadline)
                yield chunk
        except httpx2.HTTPError as error:
            self._check_still_wanted(deadline)
            raise malformed(error) from None
        # Where only a disconnect marks the end, a cancel looks just like it.
        self._check_still_wanted(deadline)

    def _check_still_wanted(self, deadline: Deadline) -> None:
        deadline.check()
        if self._cancelled:
            raise LoupeError(ErrorKind.TIMEOUT, "the request was cancelled")

    def _unanswered(self, error: Exception) -> LoupeError:
        if isinstance(error, httpx2.NetworkError | httpx2.RemoteProtocolError) and not isinstance(
            error, httpx2.ConnectError
        ):
            message = f"{self._address} closed the connection or gave no HTTP reply: {error}"
            # The server may have closed a kept connection while it was idle.
            if not self._newly_connected:
                return StaleConnectionError(message)
            return LoupeError(ErrorKind.CONNECTION, message, "Try again. Check that the port and tls are right.")
        self.usable = False
        return UnreachableError(f"cannot connect to {self._address}: {error}", advice_for_no_answer(error))


def _tls_context(address: Address) -> ssl.SSLContext:
    if not address.tls:
        # Never used, and so spared the loading of the system's certificates.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=address.ca_file) if address.ca_file else httpx2.create_ssl_context()
    except OSError as error:
        message = f"cannot load the certificates of {address.ca_file or 'the system'}: {error}"
        raise LoupeError(ErrorKind.CONNECTION, message, "They must be in PEM form.") from None


def _encode(body: object) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeError:
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, "the SQL or a parameter is not valid Unicode") from None


def _decode(document: bytearray, decoder: Decoder[T]) -> T:
    try:
        return decoder.decode(document)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise malformed(error) from None


def _split_lines(chunks: Iterator[bytes]) -> Iterator[bytearray]:
    """At line feeds only: the library's own splitting also ends a line at separators that JSON text may hold."""
    line = bytearray()
    for chunk in chunks:
        *ends, start = chunk.split(b"\n")
        for end in ends:
            yield line + end
            line.clear()
        line += start
        _check_size(line)
    yield line


def _start_of(chunks: Iterator[bytes]) -> bytes:
    """A rejection's status stands even if its body breaks off."""
    body = b""
    with suppress(LoupeError):
        while len(body) < _MAX_REJECTION_BYTES and (chunk := next(chunks, b"")):
            body += chunk
    return body[:_MAX_REJECTION_BYTES]


def _check_size(document: bytearray) -> None:
    if len(document) > MAX_DOCUMENT_BYTES:
        message = f"the database sent more than {MAX_DOCUMENT_BYTES // 1_000_000} MB in one piece"
        raise LoupeError(ErrorKind.QUERY_FAILED, message, "Add a LIMIT, or leave out the largest columns.")

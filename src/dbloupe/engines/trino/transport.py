"""The HTTP session under the client. It talks to one address only, and bounds each reply's size."""

import re
import ssl
from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies

from dbloupe.config.redaction import keep_secret
from dbloupe.engines.contract import Login
from dbloupe.engines.http.address import Address
from dbloupe.engines.http.client import MAX_DOCUMENT_BYTES
from dbloupe.engines.http.failures import Rejection, UnreachableError, advice_for_no_answer, seconds_to_wait
from dbloupe.engines.trino.options import Options
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError

_CHUNK_BYTES = 65536


class GatewayError(LoupeError):
    """A status after which Trino's protocol has a client ask again."""


class Transport:
    """Every reply that it returns is a success, and every failure is a `LoupeError`."""

    def __init__(self, options: Options, login: Login) -> None:
        self._http = http = requests.Session()
        self._address = address = options.address
        self._connect_seconds = login.deadline.milliseconds_left / 1000
        dialled = (
            Address(login.tunnel.name, login.tunnel.port or address.port, address.tls) if login.tunnel else address
        )
        self._origin = f"{'https' if address.tls else 'http'}://{dialled}"
        # Or .netrc would replace the login, and a variable the authorities to trust.
        http.trust_env = False
        if login.tunnel:
            http.headers["Host"] = str(address)
        elif address.tls and not address.is_loopback:
            http.proxies = get_environ_proxies(self._origin)
        if login.password:
            address.check_secret_may_travel()
            http.headers["Authorization"] = _authorization(options.user, login.password)
        if address.tls:
            http.verify = str(address.ca_file) if address.ca_file else True
            http.mount("https://", _VerifyingAdapter(address))

    def close(self) -> None:
        self._http.close()

    def send(
        self, method: str, url: str, data: bytes | None, headers: Mapping[str, Any], seconds: float
    ) -> requests.Response:
        """Only the path of `url` counts. The server writes the later ones, and may know itself by another name."""
        target = urlsplit(url)._replace(scheme="", netloc="").geturl()
        try:
            with self._http.request(
                method,
                f"{self._origin}/{target.lstrip('/')}",
                data=data,
                headers=dict(headers),
                timeout=(min(seconds, self._connect_seconds), seconds),
                allow_redirects=False,
                stream=True,
            ) as streamed:
                body = _body_of(streamed)
        except OSError as error:
            raise self._unanswered(error) from None
        if streamed.status_code >= 300:
            wait = seconds_to_wait(streamed.headers.get("Retry-After", ""))
            failure = Rejection(streamed.status_code, body, wait).error()
            if streamed.status_code in {502, 503, 504}:
                raise GatewayError(failure.kind, failure.message, failure.suggestion)
            raise failure
        reply = requests.Response()
        reply.status_code, reply.headers, reply.raw = streamed.status_code, streamed.headers, BytesIO(body)
        return reply

    def _unanswered(self, error: BaseException) -> LoupeError:
        # The outer messages repeat the path, which holds the key to a query's results.
        while cause := error.__cause__ or error.__context__:
            error = cause
        return UnreachableError(f"no answer from {self._address}: {error}", advice_for_no_answer(error))


class OneRequest(requests.Session):
    """The client writes its headers into the session that it is given. On a shared one they would outlive a query."""

    def __init__(self, transport: Transport) -> None:
        super().__init__()
        self._transport = transport

    def request(self, method: Any, url: Any, *unused: Any, **given: Any) -> requests.Response:
        self.headers.update(given.get("headers") or {})
        return self._transport.send(method, url, given.get("data"), self.headers, given["timeout"])


class _VerifyingAdapter(HTTPAdapter):
    """Checks the certificate against the URL's host, also at a tunnel's entrance and behind a proxy."""

    def __init__(self, address: Address) -> None:
        super().__init__()
        # Left to itself, requests trusts only its own bundle, and not the system's authorities.
        context = None if address.ca_file else ssl.create_default_context()
        self._checks = {"ssl_context": context, "server_hostname": address.host}

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, pool | self._checks


def _authorization(user: str | None, password: str) -> str:
    if user is None:
        if not re.fullmatch(r"[!-~]+", token := password.strip()):
            raise LoginRefusedError("the token holds a character that no token has", "A password needs a user's name.")
        return f"Bearer {token}"
    try:
        return "Basic " + keep_secret(b64encode(f"{user}:{password}".encode("latin-1")).decode())
    except UnicodeError:
        raise LoginRefusedError("Trino reads a password as Latin-1, and this one has other characters") from None


def _body_of(reply: requests.Response) -> bytes:
    body = bytearray()
    for chunk in reply.iter_content(_CHUNK_BYTES):
        body += chunk
        if len(body) > MAX_DOCUMENT_BYTES:
            message = f"Trino sent more than {MAX_DOCUMENT_BYTES // 1_000_000} MB in one piece"
            raise LoupeError(ErrorKind.QUERY_FAILED, message, "Cut the largest columns short with substr.")
    return bytes(body)

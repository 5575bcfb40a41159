"""What a request must pass on its way to the MCP server."""

import math
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from cachetools import TTLCache
from mcp.server import ServerRequestContext
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from dbloupe.config.team import HttpOptions
from dbloupe.config.url import is_loopback
from dbloupe.model.caller import Identity
from dbloupe.server.http.sign_in import SignedIn

HEALTH = "/healthz"

_OFFER = "dbloupe.offer"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_CALLERS_COUNTED = 100_000


def allowed_names(options: HttpOptions, bound: str) -> TransportSecuritySettings:
    """The SDK's `name:*` does not match a name without a port."""
    local = {*_LOOPBACK, bound} if is_loopback(bound) else set(_LOOPBACK)
    hosts = [f"{host}{port}" for host in (*local, *options.allowed_hosts) for port in ("", ":*")]
    origins = [f"http://{host}{port}" for host in local for port in ("", ":*")]
    if options.public_url:
        public = urlsplit(options.public_url)
        # A proxy may pass the name on with another port, or with none.
        name = public.netloc.removesuffix(f":{public.port}")
        hosts += [name, f"{name}:*"]
        origins.append(f"{public.scheme}://{public.netloc}")
    origins += [origin.rstrip("/") for origin in options.allowed_origins]
    return TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)


class KnownNamesOnly:
    """Checks Host and Origin before all else. A load balancer asks for the health by address, and learns nothing."""

    def __init__(self, app: ASGIApp, names: TransportSecuritySettings) -> None:
        self._app, self._security = app, TransportSecurityMiddleware(names)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_checked = scope["type"] == "http" and scope["path"] != HEALTH
        turned_away = await self._security.validate_request(Request(scope)) if is_checked else None
        await (turned_away or self._app)(scope, receive, send)


class Admission:
    """After sign-in: whether the caller has any access, and any calls left."""

    def __init__(self, app: ASGIApp, offer_to: Callable[[Identity], object], calls_per_minute: int | None) -> None:
        self._app, self._offer_to, self._per_minute = app, offer_to, calls_per_minute
        # For each caller, the calls that were left and when. After a minute they are all back.
        self._allowances: TTLCache[object, tuple[float, float]] = TTLCache(_CALLERS_COUNTED, 60)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        token = getattr(scope.get("user"), "access_token", None)
        identity = token.identity if isinstance(token, SignedIn) else Identity()
        respond = self._app
        if self._per_minute and (wait := self._seconds_to_wait(identity, self._per_minute)):
            message = f"more than {self._per_minute} calls a minute (calls_per_minute)"
            respond = _refusal(429, "too_many_requests", message, {"Retry-After": str(math.ceil(wait))})
        elif not (offer := self._offer_to(identity)):
            respond = _refusal(403, "access_denied", "the token has no role or tenant that gives access to a database")
        else:
            scope[_OFFER] = offer
        await respond(scope, receive, send)

    def _seconds_to_wait(self, identity: Identity, per_minute: int) -> float:
        now, key, per_second = time.monotonic(), (identity.tenant, identity.name), per_minute / 60
        left, then = self._allowances.get(key, (per_minute, now))
        left = min(per_minute, left + (now - then) * per_second)
        if left < 1:
            return (1 - left) / per_second
        self._allowances[key] = left - 1, now
        return 0


def admitted(context: ServerRequestContext[Any, Any]) -> Any:
    """What `Admission` chose to offer for this request."""
    assert context.request is not None
    return context.request.scope[_OFFER]


def _refusal(status: int, error: str, description: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": error, "error_description": description}, status, headers)

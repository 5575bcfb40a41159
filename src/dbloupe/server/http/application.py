"""The web application: its routes, and the order of its checks."""

import logging
from typing import Any
from urllib.parse import urlsplit

from mcp.server.auth.routes import build_resource_metadata_url
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.request_state import RequestStateSecurity
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from pydantic import AnyHttpUrl
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from dbloupe.config.settings import Settings
from dbloupe.config.team import AuthOptions, HttpOptions, secret_from
from dbloupe.config.url import is_loopback
from dbloupe.gate.connections import Connections
from dbloupe.model.errors import SettingsError
from dbloupe.server.app import build_server
from dbloupe.server.http.bulk import FewValuesOnly
from dbloupe.server.http.doors import HEALTH, Admission, KnownNamesOnly, admitted, allowed_names
from dbloupe.server.http.metrics import Metrics
from dbloupe.server.http.sign_in import signed_in_only
from dbloupe.server.instructions import instructions
from dbloupe.tools.toolbox import Toolbox
from dbloupe.tools.toolboxes import Toolboxes

_METADATA = "/.well-known/oauth-protected-resource"
_LEAST_KEY_BYTES = 32

log = logging.getLogger(__name__)


def application(connections: Connections, host: str, local_url: str) -> ASGIApp:
    options, metrics = connections.settings.options, Metrics(lambda context: toolbox_of(context).native)
    server = build_server(toolbox_of, _state_security(options.http))
    server.middleware += [_with_own_instructions, metrics.counting_calls]
    names = allowed_names(options.http, host)
    # Not as plain JSON: only on a stream does the SDK notice, in both eras, that a client has gone.
    sessions = StreamableHTTPSessionManager(
        server, stateless=True, security_settings=names, max_request_body_size=options.http.max_body_bytes
    )
    toolboxes = Toolboxes(connections, is_shared=True)
    mcp: ASGIApp = Admission(
        FewValuesOnly(StreamableHTTPASGIApp(sessions)), toolboxes.of, options.http.calls_per_minute
    )
    routes = [Route(HEALTH, JSONResponse({"status": "ok"}), methods=["GET"]), Route("/metrics", metrics.page)]
    if options.auth:
        mcp, metadata = _behind_sign_in(mcp, options.auth, options.http.public_url or local_url)
        routes += metadata
    routed = Starlette(routes=[Route("/mcp", mcp), *routes], lifespan=lambda app: sessions.run())
    return metrics.counting_requests(KnownNamesOnly(routed, names))


def toolbox_of(context: ServerRequestContext[Any, Any]) -> Toolbox:
    toolbox: Toolbox = admitted(context)
    return toolbox


def check_exposure(settings: Settings, host: str) -> None:
    options = settings.options
    if not options.auth and not is_loopback(host):
        raise SettingsError(f"anyone who can reach {host} could read the databases. Add [auth] to the settings file")
    if options.roles or any(each.options.tenant_schema for each in settings.connections):
        if not (options.auth and options.auth.issuer):
            raise SettingsError("roles and tenants come from a token's claims, so [auth] needs an issuer")
    elif not options.auth and not is_loopback(urlsplit(options.http.public_url).hostname or host):
        log.warning("there is a public_url and no [auth], so the proxy in front must do the signing in")


def _behind_sign_in(app: ASGIApp, options: AuthOptions, url: str) -> tuple[ASGIApp, list[Route]]:
    """With the routes that tell a client where to sign in, if there is such a place."""
    address, routes = None, []
    if options.issuer:
        address = build_resource_metadata_url(AnyHttpUrl(url))
        # Written out, since the SDK's model would add a slash to an issuer, which clients then compare exactly.
        facts = {"resource": url, "authorization_servers": [options.issuer], "bearer_methods_supported": ["header"]}
        metadata = JSONResponse(facts)
        routes = [
            Route(path, metadata, methods=["GET"]) for path in {address.path or "", _METADATA, f"{_METADATA}/mcp"}
        ]
    return signed_in_only(app, options.sign_in(), address), routes


def _state_security(options: HttpOptions) -> RequestStateSecurity:
    if not options.state_key_env:
        return RequestStateSecurity.ephemeral()
    return RequestStateSecurity(keys=[secret_from(options.state_key_env, "http.state_key_env", _LEAST_KEY_BYTES)])


async def _with_own_instructions(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    """They name connections, and so differ by caller."""
    result = await call_next(ctx)
    if ctx.method in {"initialize", "server/discover"} and isinstance(result, dict):
        return result | {"instructions": instructions(toolbox_of(ctx))}
    return result

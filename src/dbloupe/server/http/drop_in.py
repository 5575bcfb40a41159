"""The web application of a drop-in profile."""

import anyio
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dbloupe import __version__
from dbloupe.compat.profile import Profile, Web
from dbloupe.config.team import HttpOptions
from dbloupe.server.drop_in import drop_in_server
from dbloupe.server.http.bulk import FewValuesOnly
from dbloupe.server.http.doors import Admission, KnownNamesOnly, admitted, allowed_names
from dbloupe.server.http.metrics import Metrics
from dbloupe.server.http.sign_in import signed_in_only

# Without the protocol's own, no browser could keep a session.
_HEADERS = ("Content-Type", "Authorization", "Mcp-Session-Id", "Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name")


def application(profile: Profile, web: Web) -> ASGIApp:
    metrics = Metrics(lambda context: [tool.name for tool in profile.tools], web.metric_prefix)
    server = drop_in_server(profile, admitted)
    server.middleware.append(metrics.counting_calls)
    options = HttpOptions(allowed_origins=(web.origin,))
    # The original has no setting for its own names. A page that rebinds one has no token.
    any_name = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    names = any_name if web.sign_in else allowed_names(options, web.host)
    sessions = StreamableHTTPSessionManager(
        server, security_settings=names, max_request_body_size=options.max_body_bytes
    )
    routes = [
        Route(
            "/mcp", Admission(FewValuesOnly(StreamableHTTPASGIApp(sessions)), profile.seen_by, calls_per_minute=None)
        ),
        Route("/health", JSONResponse({"status": "ok", "version": __version__}), methods=["GET"]),
        Route("/metrics", metrics.page),
        *(
            Route(path, JSONResponse({"success": False, "message": why, "changed": []}, 501), methods=["POST"])
            for path, why in web.withdrawn_routes.items()
        ),
    ]
    app: ASGIApp = Starlette(routes=routes, lifespan=lambda app: sessions.run())
    app = _for_requests(signed_in_only(app, web.sign_in), app) if web.sign_in else KnownNamesOnly(app, names)
    app = _for_requests(_answering_within(web.request_seconds, app), app)
    app = CORSMiddleware(app, [web.origin], ("GET", "POST", "OPTIONS"), _HEADERS, expose_headers=["Mcp-Session-Id"])
    return metrics.counting_requests(app)


def _for_requests(requests: ASGIApp, lifespan: ASGIApp) -> ASGIApp:
    return lambda scope, receive, send: (requests if scope["type"] == "http" else lifespan)(scope, receive, send)


def _answering_within(seconds: float, app: ASGIApp) -> ASGIApp:
    """A stream that has begun may go on: the call in it has a time limit of its own."""

    async def timed(scope: Scope, receive: Receive, send: Send) -> None:
        with anyio.move_on_after(seconds) as patience:

            async def send_in_time(message: Message) -> None:
                patience.deadline = float("inf")
                await send(message)

            await app(scope, receive, send_in_time)
        if patience.cancelled_caught:
            await Response(status_code=408, headers={"Connection": "close"})(scope, receive, send)

    return timed

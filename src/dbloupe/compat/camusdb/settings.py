"""The CAMUS_MCP_ variables."""

import os
from dataclasses import dataclass

from dbloupe.compat.options import whole_number
from dbloupe.compat.shapes import profile_limits
from dbloupe.config.redaction import keep_secret
from dbloupe.config.settings import ConnectionOptions, ConnectionSettings
from dbloupe.config.url import Host, Url, is_loopback, parse_url
from dbloupe.model.errors import SettingsError

_ALIASES = {"uid": "user", "userid": "user", "username": "user", "pwd": "password"}
_LARGEST_NUMBER = 2_000_000


@dataclass(frozen=True)
class CamusDBSettings:
    connection: ConnectionSettings
    default_database: str | None
    notices: tuple[str, ...]


def read_settings() -> CamusDBSettings:
    given = _connection_string()
    user = _variable("USER") or given.get("user")
    password = keep_secret(_variable("PASSWORD") or given.get("password", ""))
    token = keep_secret(_variable("ACCESS_TOKEN") or given.get("accesstoken", ""))
    hosts, has_tls = _endpoints(
        given.get("endpoint", "") if given else _variable("ENDPOINT") or "http://localhost:7141"
    )
    lifetime = _number(_variable("TOKEN_LIFETIME_SECONDS"), _number(given.get("tokenlifetime", ""), 600))
    # As with the original, it is the server that decides whether it takes a login without TLS.
    options = {"tls": str(has_tls), "allow_cleartext": "true", "token_lifetime": str(lifetime)}
    # With no user, the engine takes the password for a ready-made token.
    user, secret = (None, token) if token or not user else (user, password)
    timeout = _number(given.get("timeout", "") if given else _variable("TIMEOUT_SECONDS"), 10)
    limits = profile_limits(max_rows=_number(_variable("MAX_ROWS"), 1000), timeout=timeout)
    url = Url("camusdb", user, secret or None, hosts, options=options)
    is_exposed = url.password and not has_tls and not all(is_loopback(host.name) for host in hosts)
    return CamusDBSettings(
        ConnectionSettings("camusdb", url, ConnectionOptions(write=True, create=True), limits),
        _variable("DEFAULT_DATABASE") or given.get("database"),
        ("the password or token travels unencrypted. Use an https:// endpoint",) if is_exposed else (),
    )


def _variable(name: str) -> str:
    value = os.environ.get(f"CAMUS_MCP_{name}", "")
    return value if name == "PASSWORD" else value.strip()


def _connection_string() -> dict[str, str]:
    pairs = (part.partition("=") for part in keep_secret(_variable("CONNECTION_STRING")).split(";") if part.strip())
    return {_ALIASES.get(name := key.strip().lower(), name): value.strip() for key, _, value in pairs}


def _number(text: str, default: int) -> int:
    try:
        return min(whole_number(text, "it"), _LARGEST_NUMBER)
    except SettingsError:
        return default


def _endpoints(text: str) -> tuple[tuple[Host, ...], bool]:
    urls = [parse_url(each.strip()) for each in text.split(",") if each.strip()]
    schemes = {url.scheme for url in urls}
    if schemes not in ({"http"}, {"https"}) or any(len(url.hosts) != 1 or url.path or url.user for url in urls):
        raise SettingsError(
            "CAMUS_MCP_ENDPOINT, or the connection string's Endpoint, must be addresses such as "
            "http://host:5095, with commas between them, and either all http:// or all https://"
        )
    has_tls = schemes == {"https"}
    return tuple(Host(url.hosts[0].name, url.hosts[0].port or (443 if has_tls else 80)) for url in urls), has_tls

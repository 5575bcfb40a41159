"""From a URL to libpq's connection keywords."""

import math

from dbloupe.config.url import Url
from dbloupe.engines.contract import Login
from dbloupe.engines.dialect import words
from dbloupe.model.errors import SettingsError, did_you_mean

# libpq's own, but for `replication`, whose protocol has commands that no transaction mode holds back.
_OPTIONS = words("""
    application_name channel_binding client_encoding connect_timeout dbname fallback_application_name gssdelegation
    gssencmode gsslib host hostaddr keepalives keepalives_count keepalives_idle keepalives_interval krbsrvname
    load_balance_hosts options passfile port require_auth requirepeer service ssl_max_protocol_version
    ssl_min_protocol_version sslcert sslcertmode sslcompression sslcrl sslcrldir sslkey sslmode sslnegotiation
    sslpassword sslrootcert sslsni target_session_attrs tcp_user_timeout user
""")
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
# The guard reads the SQL as Unicode. In some encodings a backslash's byte can also be half of a letter.
_FIXED = {"client_encoding": "UTF8"}


def check_options(url: Url) -> None:
    url.check_options(_OPTIONS)
    if (mode := url.options.get("sslmode", "prefer")) not in _SSL_MODES:
        raise SettingsError(f"sslmode must be one of {', '.join(_SSL_MODES)}. {did_you_mean(mode, _SSL_MODES) or ''}")


def connection_keywords(url: Url, login: Login) -> dict[str, str]:
    """What is left out falls to libpq's own defaults: its variables, service file and password file."""
    from_url = {
        "host": ",".join(host.name for host in url.hosts),
        "port": ",".join(str(host.port or "") for host in url.hosts),
        "user": url.user,
        "dbname": url.database,
        "password": login.password,
    }
    # Each host gets its share of the time, so that a silent one leaves room for the next.
    seconds = math.ceil(login.deadline.seconds_left / max(1, len(url.hosts)))
    defaults = {"fallback_application_name": "dbloupe", "connect_timeout": str(seconds), "keepalives_idle": "60"}
    return defaults | {key: value for key, value in from_url.items() if value} | dict(url.options) | _FIXED

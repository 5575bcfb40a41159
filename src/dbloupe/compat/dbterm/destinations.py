"""Where an entry of the store leads."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qsl, quote
from urllib.request import url2pathname

from dbloupe.compat.dbterm.store import Entry
from dbloupe.compat.options import whole_number
from dbloupe.config.redaction import keep_secret
from dbloupe.config.url import Host, Url, parse_url
from dbloupe.gate.folders import real_path
from dbloupe.model.errors import SettingsError

PORTS = {"postgresql": "5432", "mysql": "3306"}
_SERVER = ("host", "user"), ("port", "password", "database")
# For each type, the fields that it needs and those that it may have.
FIELDS = {
    "postgresql": (_SERVER[0], (*_SERVER[1], "ssl_mode")),
    "mysql": _SERVER,
    "sqlite": (("file_path",), ()),
    "turso": (("host",), ("auth_token",)),
    "d1": (("account_id", "database_id", "auth_token"), ()),
}


def url_of(entry: Entry) -> Url:
    if entry.type not in FIELDS:
        raise SettingsError(f"the type must be one of: {', '.join(FIELDS)}")
    for field in (field for field in FIELDS[entry.type][0] if not getattr(entry, field).strip()):
        raise SettingsError(f"{field} is required for {entry.type}")
    # A driver written in C would stop reading there.
    if any("\0" in getattr(entry, field) for fields in FIELDS[entry.type] for field in fields):
        raise SettingsError("a field holds a NUL character")
    if entry.type == "sqlite":
        file = _file_of(entry)
        return Url("sqlite", path=str(file), folder=Path(file.anchor))
    if entry.type == "turso":
        return _turso(entry)
    if entry.type == "d1":
        return Url("d1", None, entry.auth_token, (Host(entry.account_id),), quote(entry.database_id, safe=""))
    host = Host(entry.host.strip(), whole_number(entry.port or PORTS[entry.type], "port", most=65535))
    url = Url(entry.type, entry.user, entry.password or None, (host,), quote(entry.database.strip(), safe=""))
    if entry.type == "mysql":
        return url
    return replace(url, path=url.path or "postgres", options={"sslmode": entry.ssl_mode or "disable"})


def _file_of(entry: Entry) -> Path:
    path, query = entry.file_path.strip(), ""
    if path.lower().startswith("file:"):
        address, _, query = path[len("file:") :].partition("#")[0].partition("?")
        path = url2pathname(re.sub(r"\A//(localhost)?(?=/)", "", address))
    if "\0" in path:
        raise SettingsError("file_path holds a NUL character")
    if path in {"", ":memory:"} or ("mode", "memory") in parse_qsl(query):
        raise SettingsError("a database in memory cannot be read from outside its program")
    return real_path(path)


def summary(entry: Entry) -> dict[str, object]:
    """Never with a user, password or token."""
    told = {"database": entry.database, "endpoint": _endpoint(entry)}
    return (
        {"id": entry.id, "name": entry.name, "type": entry.type, **{key: text for key, text in told.items() if text}}
        | {"read_only": entry.read_only, "active": entry.active}
        | ({"last_used": entry.last_used} if entry.last_used else {})
    )


def _endpoint(entry: Entry) -> str:
    if entry.type in {"sqlite", "d1"}:
        return entry.file_path if entry.type == "sqlite" else entry.database_id
    scheme, separator, rest = entry.host.strip().partition("://")
    address = (rest if separator else scheme).rpartition("@")[2].partition("?")[0].partition("#")[0]
    if separator:
        return f"{scheme}://{address.partition('/')[0]}"
    return f"{address}:{entry.port}" if entry.port else address


def _turso(entry: Entry) -> Url:
    text = entry.host.strip()
    given = parse_url(text if "://" in text else f"libsql://{text}")
    token = entry.auth_token or next((value for name, value in given.options.items() if "token" in name.lower()), "")
    has_tls = given.scheme not in {"http", "ws"} and given.options.get("tls") not in {"0", "false"}
    hosts = tuple(Host(host.name, host.port or (None if has_tls else 80)) for host in given.hosts)
    return Url("libsql", None, keep_secret(token) or given.password, hosts, options={"tls": str(has_tls)})

"""The settings that a server runs with, wherever they came from."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Annotated, Literal

from msgspec import Meta

from dbloupe.config.access import AccessRules
from dbloupe.config.forms import Switch, Text, Texts, Variable
from dbloupe.config.keys import Keys
from dbloupe.config.limits import Limits
from dbloupe.config.team import AuthOptions, HttpOptions, Role
from dbloupe.config.url import SECRET_NAME, Url, parse_url
from dbloupe.model.errors import SettingsError, did_you_mean

# A name is also the host part of a resource's URI.
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}")
ALL, ACTIVE = "all", "active"

_Command = Annotated[str | tuple[str, ...], Meta(description='a command, as "program argument" or a list of words')]
_Notes = Annotated[dict[str, str], Meta(description='texts by name, as in { "orders.status" = "3 means refunded" }')]
# ssh hands the name to a shell in ProxyJump and ProxyCommand, and would take one with a leading dash for an option.
_SshHost = Annotated[
    str,
    Meta(
        pattern=r"\A(ssh://)?(\w[\w.-]*@)*\w[\w.:-]*\Z",
        description="a host as ssh knows it: an alias, user@host or ssh://user@host:port",
    ),
]
_Path = Annotated[
    str, Meta(pattern=r"\A[^\x00-\x1f]+\Z", description="a path, in 'single quotes' if it has backslashes")
]
_Audit = Annotated[_Path | Literal[False] | None, Meta(description='"stderr", a file\'s path, or false')]
_Errors = Annotated[Literal["detailed", "category"], Meta(description='"detailed" or "category"')]
_Types = Annotated[
    dict[str, Literal["string", "integer", "number", "boolean", "array"]],
    Meta(description='types by name, as in { id = "integer" }: string, integer, number, boolean or array'),
]
_ByTenant = Annotated[
    str,
    Meta(pattern=r"\A[\w-]*\{tenant\}[\w-]*\Z", description='a name with {tenant} in it, as in "t_{tenant}"'),
]
# What clients accept for a tool.
_TOOL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")


class SavedQuery(Keys, frozen=True):
    sql: Text
    description: Text = ""
    params: _Types = {}  # noqa: RUF012 (msgspec copies it)


class ServerOptions(Keys, frozen=True):
    """The keys at the top of the settings file, besides `limits` and `connections`. A new key is a new field."""

    search_model: Text = ""
    audit: _Audit = None
    # None offers all that apply.
    tools: Annotated[tuple[str, ...] | None, Meta(description="a list of tools' names")] = None
    export_dir: _Path = ""
    save_connections: Switch = False
    http: HttpOptions = HttpOptions()
    auth: AuthOptions | None = None
    roles: dict[str, Role] = {}  # noqa: RUF012 (msgspec copies it)


class ConnectionOptions(Keys, frozen=True):
    """The keys of one connection, besides `url` and the limits. A new key is a new field."""

    description: Text = ""
    password_env: Variable = ""
    password_command: _Command = ()
    ssh: _SshHost = ""
    notes: _Notes = {}  # noqa: RUF012 (msgspec copies it)
    write: Switch = False
    create: Switch = False
    hide_tables: Texts = ()
    hide_columns: Texts = ()
    mask_columns: Texts = ()
    errors: _Errors = "detailed"
    tenant_schema: _ByTenant = ""
    tenant_role: _ByTenant = ""
    # None follows the server's.
    audit: _Audit = None
    queries: dict[str, SavedQuery] = {}  # noqa: RUF012

    @property
    def password_words(self) -> Sequence[str]:
        if not isinstance(self.password_command, str):
            return self.password_command
        words = shlex.shlex(self.password_command, posix=True)
        words.whitespace_split, words.commenters = True, ""
        # On Windows a backslash is part of a path.
        words.escape = "" if os.name == "nt" else "\\"
        try:
            return list(words)
        except ValueError:
            raise SettingsError("password_command has a quote that is never closed") from None


@dataclass(frozen=True, slots=True)
class ConnectionSettings:
    name: str
    url: Url
    options: ConnectionOptions = field(default_factory=ConnectionOptions, repr=False)
    limits: Limits = field(default_factory=Limits)
    # Under which name the system keyring would hold the password, and whether it is known to.
    keyring_account: str | None = field(default=None, repr=False)
    in_keyring: bool = False
    # For a host that the owner did not choose, which must get no password that was stored for another.
    own_password_only: bool = False
    rules: AccessRules = field(default_factory=AccessRules, repr=False)
    # How long a call waits for a place in the pool.
    queue_seconds: float = 5


@dataclass(frozen=True, slots=True)
class Settings:
    connections: tuple[ConnectionSettings, ...]
    options: ServerOptions = field(default_factory=ServerOptions)
    # Where a relative path in `options` starts.
    folder: Path = field(default_factory=Path.cwd)

    def __post_init__(self) -> None:
        seen = set()
        for connection in self.connections:
            if connection.name.lower() in seen:
                raise SettingsError(f"two connections are named {connection.name!r}. Name each one, as in NAME=URL")
            seen.add(connection.name.lower())
        check_query_names(self.connections)


def connection_settings(
    name: str, url_text: str, options: ConnectionOptions, limits: Limits, folder: Path | None = None
) -> ConnectionSettings:
    check_name(name)
    url = parse_url(url_text, folder)
    given = {"the URL": url.password, "password_env": options.password_env, "password_command": options.password_words}
    sources = [source for source, value in given.items() if value]
    if len(sources) > 1:
        raise SettingsError(f"the password is given by both {sources[0]} and {sources[1]}. Keep one")
    if any("\0" in word for word in options.password_words):
        raise SettingsError("password_command holds a NUL character")
    account = None if sources or url.holds_secret else keyring_account(url_text, options)
    if options.tenant_role and not options.tenant_schema:
        raise SettingsError("tenant_role needs tenant_schema")
    rules = AccessRules.read(options.hide_tables, options.hide_columns, options.mask_columns)
    return ConnectionSettings(name, url, options, limits, account, rules=rules)


def connection_from_argument(argument: str, limits: Limits) -> ConnectionSettings:
    """The argument is a URL or a path, with or without `NAME=` before it."""
    name, equals, url_text = argument.partition("=")
    # What only looks like a name is the start of a connection string, as in `password=... host=...`.
    if not equals or not _NAME.fullmatch(name) or (SECRET_NAME.fullmatch(name) and "://" not in url_text):
        name, url_text = _name_after(parse_url(argument)), argument
    return connection_settings(name, url_text, ConnectionOptions(), limits)


def keyring_account(url_text: str, options: ConnectionOptions) -> str:
    """The whole destination, not the connection's name, so that a password never follows an edit to another host."""
    return url_text.strip() + (f" via {options.ssh}" if options.ssh else "")


def check_query_names(connections: Iterable[ConnectionSettings]) -> None:
    seen = set()
    for name in (name for connection in connections for name in connection.options.queries):
        if not _TOOL_NAME.fullmatch(name):
            raise SettingsError("a saved query's name is up to 64 letters, digits, _ and -, and starts with a letter")
        if name.lower() in seen:
            raise SettingsError(f"two saved queries are named {name!r}")
        seen.add(name.lower())


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise SettingsError("a connection's name is up to 63 letters, digits and _ . -, and starts with no . or -")
    if name.lower() in {ALL, ACTIVE}:
        raise SettingsError(f"{name!r} cannot be a connection's name")


def find_name(wanted: str, names: Iterable[str]) -> str:
    """The name as it was configured, in whatever letter case it is asked for."""
    spellings = {name.lower(): name for name in names}
    if found := spellings.get(wanted.lower()):
        return found
    advice = did_you_mean(wanted, spellings.values()) or f"Known: {', '.join(spellings.values()) or 'none'}."
    # A URL given in place of a name may hold a password.
    which = f"named {wanted!r}" if _NAME.fullmatch(wanted) else "of that name"
    raise SettingsError(f"there is no connection {which}. {advice}")


def _name_after(url: Url) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", PurePath(url.database).stem)[:63].strip("_-")
    return name if name and name.lower() not in {ALL, ACTIVE} else "db"

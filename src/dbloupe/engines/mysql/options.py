"""From a URL and the user's option file to where, and as whom, to connect."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from dbloupe.config.redaction import keep_secret
from dbloupe.config.url import Host, Url
from dbloupe.engines.contract import Login
from dbloupe.engines.mysql.option_file import read_option_file
from dbloupe.engines.mysql.tls import MODE_OPTIONS, TLS_FILE_OPTIONS, Mode, Tls
from dbloupe.model.errors import ErrorKind, LoupeError, SettingsError

DEFAULT_PORT = 3306

_URL_OPTIONS = (*MODE_OPTIONS, *TLS_FILE_OPTIONS, "socket", "defaults-file", "charset", "user")
_FILE_OPTIONS = (*MODE_OPTIONS, *TLS_FILE_OPTIONS, "socket", "host", "port", "user", "password", "database")
_PATH_OPTIONS = (*TLS_FILE_OPTIONS, "socket", "defaults-file")
# Drivers spell an option ssl-mode, ssl_mode or sslMode, so names are compared by their letters alone.
_BY_LETTERS = {name.replace("-", ""): name for name in (*_URL_OPTIONS, *_FILE_OPTIONS)} | {
    "sslrootcert": "ssl-ca",
    "unixsocket": "socket",
    "readdefaultfile": "defaults-file",
    "disablessl": "skip-ssl",
}
_USUAL_FILE = "~/.my.cnf"


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    socket: str | None
    tunnel: Host | None
    user: str | None
    password: str = field(repr=False)
    database: str | None
    tls_mode: Mode
    tls_context: ssl.SSLContext

    @property
    def address(self) -> str:
        return self.socket or f"{self.host}, port {self.port}"


def check_options(url: Url) -> None:
    options = _options_of(url)
    replace(url, options=options).check_options(_URL_OPTIONS)
    if len(options) < len(url.options):
        raise SettingsError("the URL gives one option twice, in two spellings")
    if len(url.hosts) > 1:
        raise SettingsError("a MySQL URL names one host. Give each server a connection of its own")
    if options.get("charset", "utf8").lower() not in {"utf8", "utf8mb3", "utf8mb4"}:
        raise SettingsError("charset can only be utf8mb4, to which the server converts text of any character set")
    Tls.asked_by(options)


def target_of(url: Url, login: Login) -> Target:
    try:
        return _target(url, login)
    except SettingsError as error:
        raise LoupeError(ErrorKind.CONNECTION, str(error)) from None


def _target(url: Url, login: Login) -> Target:
    """What the URL leaves out comes from the option file."""
    own = _options_of(url)
    filed = {} if login.own_password_only else _options_on_file(own.get("defaults-file"))
    inherited = "" if login.own_password_only else os.environ.get("MYSQL_PWD", "")
    host = url.hosts[0] if url.hosts else Host("")
    name = host.name or filed.get("host") or "localhost"
    if own.keys() & set(MODE_OPTIONS):
        filed = {option: value for option, value in filed.items() if option not in MODE_OPTIONS}
    if login.tunnel or host.port or name != "localhost":
        filed.pop("socket", None)
    if login.tunnel and "socket" in own:
        raise SettingsError("ssh leads to the URL's host and port, so the option socket cannot be used with it")
    options = filed | own
    port = options.get("port", str(DEFAULT_PORT))
    if not port.isdecimal() or not 0 < int(port) < 2**16:
        raise SettingsError("the option file's port must be a number up to 65535")
    tls = Tls.asked_by(options)
    return Target(
        name,
        host.port or int(port),
        options.get("socket") or None,
        login.tunnel,
        url.user or options.get("user"),
        login.password or keep_secret(options.get("password") or inherited),
        url.database or options.get("database"),
        Mode.DISABLED if options.get("socket") and tls.mode is Mode.PREFERRED else tls.mode,
        tls.context(),
    )


def _options_of(url: Url) -> dict[str, str]:
    return _with_whole_paths({_usual_name(name): value for name, value in url.options.items()}, url.folder)


def _options_on_file(named: str | None) -> dict[str, str]:
    file = _whole_path(named or _USUAL_FILE, Path.cwd())
    if not named and not os.path.exists(file):  # noqa: PTH110 (never raises)
        return {}
    options = {}
    for spelling, value in read_option_file(file).items():
        # Alone, a switch is on, whereas `password` tells the mysql client to ask for one.
        if (name := _usual_name(spelling)) in _FILE_OPTIONS and (value is not None or name in MODE_OPTIONS):
            options[name] = "true" if value is None else value
    return _with_whole_paths(options, file.parent)


def _usual_name(spelling: str) -> str:
    return _BY_LETTERS.get(re.sub("[-_]", "", spelling.lower()), spelling)


def _with_whole_paths(options: Mapping[str, str], folder: Path) -> dict[str, str]:
    return {
        name: str(_whole_path(value, folder)) if value and name in _PATH_OPTIONS else value
        for name, value in options.items()
    }


def _whole_path(text: str, folder: Path) -> Path:
    return folder / os.path.expanduser(text)

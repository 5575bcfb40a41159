"""Database URLs and paths. No error here repeats the text, since any part of a bad URL may be a password."""

import ipaddress
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes

from dbloupe.config.redaction import keep_secret
from dbloupe.model.errors import SettingsError, did_you_mean

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://(.*)", re.DOTALL)
_PARTS = re.compile(r"(?:(?P<login>[^@/?]*)@)?(?P<hosts>[^@/?]*)(?:/(?P<path>[^@?]*))?(?:\?(?P<query>[^@]*))?")
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:\[\]#\s]*))(?::(?P<port>[0-9]{1,5}))?")
SECRET_NAME = re.compile(r"password|passwd|pwd|token|secret", re.IGNORECASE)
_SECRET_PAIR = re.compile(rf"(?:{SECRET_NAME.pattern})\s*=", re.IGNORECASE)
# user:password@host, user/password@host, or a URL with something before it. A drive letter is none of these.
_LOGIN_WITHOUT_SCHEME = re.compile(r"(?![A-Za-z]:[\\/])[^:]*:.*@|\w+/[^/@]+@[^/.]*(?:/|$)|.*\w\w://", re.DOTALL)
_URL_FORM = "engine://user@host:port/database"


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    port: int | None = None


@dataclass(frozen=True, slots=True)
class Url:
    # Empty for a bare path, whose engine is known only by the file's header.
    scheme: str
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    hosts: tuple[Host, ...] = ()
    # What follows the slash after the host: a database's name, or a file's path as it was typed.
    path: str = ""
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Where a relative path starts.
    folder: Path = field(default_factory=Path.cwd)

    @property
    def database(self) -> str:
        return unquote(self.path)

    @property
    def file(self) -> Path:
        """The path is kept whole: `#`, `%` and spaces belong to the file's name."""
        if self.hosts or self.user or not self.path:
            raise SettingsError(f"a file's URL reads {self.scheme}:///relative.db or {self.scheme}:////absolute.db")
        return self.folder / os.path.expanduser(self.path)

    @property
    def holds_secret(self) -> bool:
        return self.password is not None or any(map(SECRET_NAME.search, self.options))

    def check_options(self, known: Collection[str]) -> None:
        """A misspelt option may be a safety setting, so it stops the start."""
        for option in self.options:
            if option not in known:
                nearest = did_you_mean(option, known)
                # After a password with an & in it, what looks like an option is the rest of that password.
                which = "" if self.holds_secret and not nearest else f" {option!r}"
                advice = nearest or f"Known options: {', '.join(sorted(known)) or 'none'}."
                raise SettingsError(f"unknown URL option{which}. {advice}")


def parse_url(text: str, folder: Path | None = None) -> Url:
    """Read a URL or a file's path. `folder` is where a relative path starts; by default the working folder."""
    folder = folder or Path.cwd()
    if not text.strip() or "\0" in text:
        raise SettingsError(f"the database's URL is empty or damaged. Give a file's path or {_URL_FORM}")
    with_scheme = _SCHEME.fullmatch(text.strip())
    if not with_scheme:
        if _may_hold_login(text) and not os.path.isfile(folder / text):
            raise SettingsError(f"the database is neither a file nor a URL. A URL reads {_URL_FORM}")
        return Url("", path=text, folder=folder)
    scheme, rest = with_scheme[1].lower(), with_scheme[2]
    if _SECRET_PAIR.search(rest.partition("?")[0].rpartition("@")[2]):
        raise SettingsError(f"the URL's options must follow a question mark, as in {_URL_FORM}?name=value&name=value")
    if rest.startswith("/") and not _LOGIN_WITHOUT_SCHEME.match(rest[1:].partition("?")[0]):
        path, _, query = rest[1:].partition("?")
        return _assemble(scheme, "", "", path, query, folder)
    if parts := _PARTS.fullmatch(rest):
        login, hosts, path, query = parts.groups(default="")
        return _assemble(scheme, login, hosts, path, query, folder)
    raise SettingsError(
        "the URL is unclear, because an @ stands in an unexpected place. "
        "In a user name, password or option write @ as %40, / as %2F, ? as %3F and % as %25"
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _may_hold_login(text: str) -> bool:
    return bool(_LOGIN_WITHOUT_SCHEME.match(text) or _SECRET_PAIR.search(text))


def _decode(part: str) -> str:
    # A driver written in C stops reading at a NUL, and would drop the options after it, those for TLS too.
    with suppress(UnicodeError):
        if b"\0" not in (decoded := unquote_to_bytes(part)):
            return decoded.decode()
    raise SettingsError("the URL has a % escape that is not UTF-8 text. Write a percent sign itself as %25")


def _assemble(scheme: str, login: str, hosts: str, path: str, query: str, folder: Path) -> Url:
    user, _, encoded_password = login.partition(":")
    options = _parse_options(query)
    if encoded_password and "password" in options:
        raise SettingsError("the URL gives a password twice")
    password = options.pop("password", None) or _decode(keep_secret(encoded_password))
    # Where the whole login was escaped, colon and all, the password is in the user's name.
    keep_secret(_decode(user).partition(":")[2])
    if hosts or login or "%00" in path:
        _decode(path)
    return Url(
        scheme,
        user=_decode(user) or None,
        password=keep_secret(password) or None,
        hosts=tuple(_parse_host(host) for host in hosts.split(",")) if hosts else (),
        path=path,
        options=options,
        folder=folder,
    )


def _parse_host(text: str) -> Host:
    host = _HOST.fullmatch(text)
    if not host or not 0 < int(host["port"] or 1) < 2**16:
        raise SettingsError(f"the URL's host or port is not valid. A URL reads {_URL_FORM}, with a port up to 65535")
    return Host(_decode(host["ipv6"] or host["name"]), int(host["port"]) if host["port"] else None)


def _parse_options(query: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        name, equals, value = (_decode(part) for part in pair.partition("="))
        if not equals or name in options:
            raise SettingsError("the URL's options must read ?name=value&name=value, with each name once")
        options[name] = keep_secret(value) if SECRET_NAME.search(name) else value
    return options

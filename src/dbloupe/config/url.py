"""Database URLs and paths. No error here repeats the text, since any part of a bad URL may be a password."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from dbloupe.config.redaction import keep_secret
from dbloupe.model.errors import SettingsError, did_you_mean

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://(.*)", re.DOTALL)
_PARTS = re.compile(r"(?:(?P<login>[^@/?]*)@)?(?P<hosts>[^@/?]*)(?:/(?P<path>[^@?]*))?(?:\?(?P<query>[^@]*))?")
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:\[\]#\s]*))(?::(?P<port>[0-9]{1,5}))?")
_LOGIN_WITHOUT_SCHEME = re.compile(r"(?![A-Za-z]:[\\/])[^:]*:.*@|.*\b(password|pwd)\s*=", re.IGNORECASE | re.DOTALL)
_SECRET_OPTION = re.compile(r"password|token|secret", re.IGNORECASE)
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
        return self.folder / os.path.expanduser(self.path)  # noqa: PTH111 (pathlib raises on a name such as "~old.db")

    def check_options(self, known: Collection[str]) -> None:
        """A misspelt option may be a safety setting, so it stops the start."""
        for option in self.options.keys() - known:
            advice = did_you_mean(option, known) or f"Known options: {', '.join(sorted(known)) or 'none'}."
            raise SettingsError(f"unknown URL option {option!r}. {advice}")


def parse_url(text: str, folder: Path | None = None) -> Url:
    """Read a URL or a file's path. `folder` is where a relative path starts; by default the working folder."""
    folder = folder or Path.cwd()
    if not text.strip() or "\0" in text:
        raise SettingsError(f"the database's URL is empty or damaged. Give a file's path or {_URL_FORM}")
    with_scheme = _SCHEME.fullmatch(text.strip())
    if not with_scheme:
        if _LOGIN_WITHOUT_SCHEME.match(text) and not os.path.isfile(folder / text):  # noqa: PTH113 (never raises)
            raise SettingsError(f"the database is neither a file nor a URL. A URL reads {_URL_FORM}")
        return Url("", path=text, folder=folder)
    scheme, rest = with_scheme[1].lower(), with_scheme[2]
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


def _assemble(scheme: str, login: str, hosts: str, path: str, query: str, folder: Path) -> Url:
    user, _, encoded_password = login.partition(":")
    options = _parse_options(query)
    password = options.pop("password", None) or unquote(keep_secret(encoded_password))
    return Url(
        scheme,
        user=unquote(user) or None,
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
    return Host(unquote(host["ipv6"] or host["name"]), int(host["port"]) if host["port"] else None)


def _parse_options(query: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        name, equals, value = (unquote(part) for part in pair.partition("="))
        if not equals or name in options:
            raise SettingsError("the URL's options must read ?name=value&name=value, with each name once")
        options[name] = keep_secret(value) if _SECRET_OPTION.search(name) else value
    return options

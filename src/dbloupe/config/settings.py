"""The settings that a server runs with, wherever they came from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from dbloupe.config.limits import Limits
from dbloupe.config.url import Url, parse_url
from dbloupe.model.errors import SettingsError

# A name is also the host part of a resource's URI.
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}")
_RESERVED_NAMES = frozenset({"all", "active"})


@dataclass(frozen=True, slots=True)
class ConnectionSettings:
    name: str
    url: Url
    description: str | None = None
    limits: Limits = field(default_factory=Limits)


@dataclass(frozen=True, slots=True)
class Settings:
    connections: tuple[ConnectionSettings, ...]


def settings_from_urls(sources: Sequence[str], limits: Mapping[str, float]) -> Settings:
    """Each source is a URL or a path, with or without `NAME=` before it."""
    connections: dict[str, ConnectionSettings] = {}
    for source in sources:
        name, equals, rest = source.partition("=")
        if equals and _NAME.fullmatch(name) and name.lower() != "password":
            url = parse_url(rest)
        else:
            url = parse_url(source)
            name = _name_after(url)
        if name.lower() in _RESERVED_NAMES:
            raise SettingsError(f"{name!r} cannot be a connection's name")
        if name.lower() in connections:
            raise SettingsError(f"two connections are named {name!r}. Name each one, as in NAME=URL")
        connections[name.lower()] = ConnectionSettings(name, url, limits=Limits().overridden(limits))
    return Settings(tuple(connections.values()))


def _name_after(url: Url) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", PurePath(url.database).stem)[:63].strip("_-")
    return name if name and name.lower() not in _RESERVED_NAMES else "db"

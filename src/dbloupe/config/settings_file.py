"""The settings file, in TOML. Every complaint names the line, and none repeats a value."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from dbloupe.config.keys import BadKeyError, KeyPath, check_keys, read_keys, read_value
from dbloupe.config.limits import LIMIT_FIELDS, Limits, parse_limit
from dbloupe.config.settings import ConnectionOptions, ConnectionSettings, ServerOptions, connection_settings
from dbloupe.config.text_file import read_text
from dbloupe.model.errors import SettingsError

_BACKSLASHES = "A path with backslashes goes in 'single quotes'"
_Table = Annotated[dict[str, Any], Meta(description="a table, as in [limits] or [connections.NAME]")]
# In double quotes "C:\new\test.db" is valid TOML, but holds a line break and a tab.
_UrlText = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]*\Z", description=f"a URL or a path, in quotes. {_BACKSLASHES}")]
_SYNTAX_ERROR = re.compile(r"(?P<cause>.*) \(at (?:line (?P<line>\d+), column \d+|end of document)\)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class SettingsFile:
    options: ServerOptions
    limits: Limits
    connections: Mapping[str, ConnectionSettings]


def read_settings_file(file: Path) -> SettingsFile:
    text = read_text(file)
    try:
        return _read_document(tomllib.loads(text), file.absolute().parent)
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{file}, {_syntax_error(error, text)}") from None
    except BadKeyError as error:
        raise SettingsError(f"{file}, line {_line_of(error.path, text)}: {error}") from None
    except (RecursionError, ValueError):
        raise SettingsError(f"{file} holds a value that is too long or nested too deeply") from None


def _read_document(document: Mapping[str, Any], folder: Path) -> SettingsFile:
    options = read_keys(document, ServerOptions, (), besides=["limits", "connections"])
    shared = read_value(document.get("limits", {}), _Table, ("limits",))
    check_keys(shared, LIMIT_FIELDS, ("limits",))
    limits = Limits().overridden(_read_limits(shared, ("limits",)))
    connections: dict[str, ConnectionSettings] = {}
    for name, table in read_value(document.get("connections", {}), _Table, ("connections",)).items():
        path = ("connections", name)
        if name.lower() in map(str.lower, connections):
            raise BadKeyError(path, f"two connections are named {name!r}, letter case aside")
        connections[name] = _read_connection(read_value(table, _Table, path), path, limits, folder)
    return SettingsFile(options, limits, connections)


def _read_connection(table: Mapping[str, Any], path: KeyPath, shared: Limits, folder: Path) -> ConnectionSettings:
    if "password" in table:
        advice = "Use password_env, password_command or the system keyring."
        raise BadKeyError((*path, "password"), f"there is no key 'password'. {advice}")
    options = read_keys(table, ConnectionOptions, path, besides=["url", *LIMIT_FIELDS])
    if "url" not in table:
        raise BadKeyError(path, f"connection {path[-1]} has no url")
    url_text = read_value(table["url"], _UrlText, (*path, "url"))
    limits = shared.overridden(_read_limits(table, path))
    try:
        return connection_settings(path[-1], url_text, options, limits, folder)
    except SettingsError as error:
        raise BadKeyError(path, f"connection {path[-1]}: {error}") from None


def _read_limits(table: Mapping[str, Any], path: KeyPath) -> dict[str, float]:
    limits = {}
    for name in filter(LIMIT_FIELDS.__contains__, table):
        try:
            limits[name] = parse_limit(name, table[name], ".".join((*path, name)))
        except SettingsError as error:
            raise BadKeyError((*path, name), str(error)) from None
    return limits


def _syntax_error(error: tomllib.TOMLDecodeError, text: str) -> str:
    # Before Python 3.14 the line is only in the message.
    parts = _SYNTAX_ERROR.fullmatch(str(error))
    lines = text.rstrip().split("\n")
    number = min(int(parts["line"]), len(lines)) if parts and parts["line"] else len(lines)
    advice = f". {_BACKSLASHES}" if re.search(r'".*\\', lines[number - 1]) else ""
    return f"line {number}: not valid TOML: {parts['cause'] if parts else error}{advice}"


def _line_of(path: KeyPath, text: str) -> int:
    """tomllib keeps no positions, so this looks for the shortest start of the file that defines the key."""
    lines = text.split("\n")

    def defined_by(line: int) -> bool:
        table: Any = {}
        # A start that ends inside a value of several lines is extended to that value's end.
        for end in range(line, len(lines) + 1):
            with suppress(tomllib.TOMLDecodeError):
                table = tomllib.loads("\n".join(lines[:end]) + "\n")
                break
        for key in path:
            table = table.get(key) if isinstance(table, dict) else None
        return table is not None

    return bisect_left(range(len(lines)), True, key=defined_by)

"""The settings file, in TOML. Every complaint names the line, and none repeats a value."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from dbloupe.config.access import AccessRules
from dbloupe.config.keys import BadKeyError, KeyPath, check_keys, read_keys, read_value
from dbloupe.config.limits import LIMIT_FIELDS, Limits, parse_limit
from dbloupe.config.settings import (
    ALL,
    ConnectionOptions,
    ConnectionSettings,
    ServerOptions,
    check_query_names,
    connection_settings,
    find_name,
)
from dbloupe.config.text_file import read_text
from dbloupe.config.url import SECRET_NAME
from dbloupe.model.errors import SettingsError

_BACKSLASHES = "A path with backslashes goes in 'single quotes'"
_Table = Annotated[dict[str, Any], Meta(description="a table, as in [limits] or [connections.NAME]")]
# In double quotes "C:\new\test.db" is valid TOML, but holds a line break and a tab.
_UrlText = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]*\Z", description=f"a URL or a path, in quotes. {_BACKSLASHES}")]
# What makes a line look right to a person and wrong to TOML.
_SLIPS = {
    r'^[^"]*".*\\': _BACKSLASHES,
    "\N{NO-BREAK SPACE}": "The line holds a no-break space; type a plain one",
    "[‘’“”]": "The line holds curly quotes; type straight ones",
}
# tomllib's time and memory grow with the square of a key's parts. No setting has more than six.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")
_LONGEST_KEY_CHARS = 200
_SYNTAX_ERROR = re.compile(r"(?P<cause>.*) \(at (?:line (?P<line>\d+), column \d+|end of document)\)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class SettingsFile:
    options: ServerOptions
    limits: Limits
    connections: Mapping[str, ConnectionSettings]
    folder: Path


def read_settings_file(file: Path) -> SettingsFile:
    text = read_text(file)
    if endless := _ENDLESS_KEY.search(text):
        number = text.count("\n", 0, endless.start()) + 1
        raise SettingsError(f"{file}, line {number}: a dotted name is nested too deeply")
    try:
        return _read_document(tomllib.loads(text), file.absolute().parent)
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{file}, {_syntax_error(error, text)}") from None
    except BadKeyError as error:
        line = _line_of(error.path, text)
        raise SettingsError(f"{file}, line {line}: {error}" if line else f"{file}: {error}") from None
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
        if name.lower() in connections:
            raise BadKeyError(path, f"two connections are named {name!r}, letter case aside")
        connections[name.lower()] = _read_connection(read_value(table, _Table, path), path, limits, folder)
    try:
        check_query_names(connections.values())
    except SettingsError as error:
        raise BadKeyError(("queries",), str(error)) from None
    _check_team(options, [each.name for each in connections.values()])
    return SettingsFile(options, limits, {each.name: each for each in connections.values()}, folder)


def _check_team(options: ServerOptions, connections: Sequence[str]) -> None:
    path: KeyPath = ("auth",)
    try:
        if options.auth:
            options.auth.check()
        for name, role in options.roles.items():
            path = ("roles", name)
            AccessRules.read(role.hide_tables, role.hide_columns, role.mask_columns)
            for wanted in role.connections:
                find_name(wanted, [*connections, ALL])
    except SettingsError as error:
        raise BadKeyError(path, f"{'.'.join(path)}: {error}") from None


def _read_connection(table: Mapping[str, Any], path: KeyPath, shared: Limits, folder: Path) -> ConnectionSettings:
    for key in filter(SECRET_NAME.fullmatch, table):
        advice = "Use password_env, password_command or the system keyring."
        raise BadKeyError((*path, key), f"there is no key {key!r}. {advice}")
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
    advice = "".join(f". {advice}" for sign, advice in _SLIPS.items() if re.search(sign, lines[number - 1]))
    return f"line {number}: not valid TOML: {parts['cause'] if parts else error}{advice}"


def _line_of(path: KeyPath, text: str) -> int | None:
    """tomllib keeps no positions, so the text is read again with a line's number added to each mention of the key."""
    *parents, key = path
    # Such a key is mentioned everywhere in a run of spaces, or of itself, and each mention would be read to its end.
    if not key.strip() or len(key) > _LONGEST_KEY_CHARS:
        return None
    mention = re.compile(rf"""(?<![\w-]){re.escape(key)}(?=["']?\s*[=.\]])""")
    lines = (mention.sub(rf"\g<0>-line-{number}", line) for number, line in enumerate(text.split("\n"), 1))
    # A key that is spelt with escapes, or like a value, has no line.
    with suppress(ValueError, KeyError):
        table = reduce(getitem, parents, tomllib.loads("\n".join(lines)))
        return min(int(name.rpartition("-")[2]) for name in table if name.startswith(f"{key}-line-"))
    return None

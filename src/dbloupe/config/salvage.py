"""Going on past a bad setting, so that `dbloupe doctor` can tell of all of them. A server never does."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbloupe.config.keys import BadKeyError
from dbloupe.config.limits import Limits
from dbloupe.config.settings import ConnectionSettings, ServerOptions
from dbloupe.config.settings_file import SettingsFile, _line_of, _read_document
from dbloupe.config.text_file import read_text
from dbloupe.model.errors import SettingsError

# Where complaints are gathered. With None, the first one is raised.
Problems = list[str] | None


@contextmanager
def noting(problems: Problems) -> Iterator[None]:
    try:
        yield
    except SettingsError as error:
        if problems is None:
            raise
        if str(error) not in problems:
            problems.append(str(error))


def sound_parts_of(file: Path, problems: Problems) -> SettingsFile:
    """The limits and connections that are right by themselves, in a file that is wrong as a whole."""
    folder, limits = file.absolute().parent, Limits()
    try:
        document = tomllib.loads(text := read_text(file))
    except (SettingsError, ValueError, RecursionError):
        return SettingsFile(ServerOptions(), limits, {}, folder)

    def read(part: Mapping[str, Any]) -> SettingsFile:
        try:
            return _read_document(part, folder)
        except BadKeyError as error:
            line = _line_of(error.path, text)
            raise SettingsError(f"{file}, line {line}: {error}" if line else f"{file}: {error}") from None

    shared: dict[str, Any] = {}
    with noting(problems):
        limits = read({"limits": document.get("limits", {})}).limits
        shared = document.get("limits", {})
    connections: dict[str, ConnectionSettings] = {}
    tables = document.get("connections")
    for name, table in tables.items() if isinstance(tables, dict) else ():
        with noting(problems):
            connections |= read({"limits": shared, "connections": {name: table}}).connections
    return SettingsFile(ServerOptions(), limits, connections, folder)

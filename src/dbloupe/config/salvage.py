"""Going on past a bad setting, so that `dbloupe doctor` can tell of all of them. A server never does."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbloupe.config.limits import Limits
from dbloupe.config.settings import ConnectionSettings, ServerOptions
from dbloupe.config.settings_file import SettingsFile, read_document
from dbloupe.config.toml_file import naming_the_line, parse_toml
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
        document, text = parse_toml(file)
    except SettingsError:
        return SettingsFile(ServerOptions(), limits, {}, folder)

    def read(part: Mapping[str, Any]) -> SettingsFile:
        with naming_the_line(file, text):
            return read_document(part, folder)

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

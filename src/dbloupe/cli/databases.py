"""The flags that say which databases a command works on, and within which limits."""

import argparse
import logging
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from dbloupe.config.limits import LIMIT_FIELDS, Limits, flag_for, limits_from_environment, parse_limit, variable_for
from dbloupe.config.salvage import Problems, noting, sound_parts_of
from dbloupe.config.settings import (
    ACTIVE,
    ALL,
    ConnectionOptions,
    ConnectionSettings,
    ServerOptions,
    Settings,
    connection_from_argument,
    connection_settings,
    find_name,
)
from dbloupe.config.settings_file import SettingsFile, read_settings_file
from dbloupe.config.store import read_store
from dbloupe.engines import demo_database
from dbloupe.model.errors import SettingsError

_DEMO = ConnectionOptions(description="A sample shop: customers, products and orders")
_NO_FILE = SettingsFile(ServerOptions(), Limits(), {}, Path())

log = logging.getLogger(__name__)


def add_database_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--demo", action="store_true", help="use a built-in sample shop")
    parser.add_argument("--config", metavar="FILE", action="append", default=[], help="a settings file, in TOML")
    parser.add_argument(
        "--connection",
        metavar="NAME",
        action="append",
        default=[],
        help="only this connection of the settings file, or else this saved one, or `all`; may be repeated",
    )
    limits = parser.add_argument_group("limits")
    for name, limit in LIMIT_FIELDS.items():
        meaning = f"{limit.metadata['meaning']} (default {limit.default}; {variable_for(name)})"
        limits.add_argument(flag_for(name), metavar="N", help=meaning)


@contextmanager
def chosen_settings(
    options: argparse.Namespace, sources: Sequence[str], problems: Problems = None
) -> Iterator[Settings]:
    """The demo's file, if there is one, lasts as long as the context. With `problems`, what is wrong is left out."""
    overrides: dict[str, float] = {}
    with noting(problems):
        overrides = limits_from_environment(os.environ) | {
            name: parse_limit(name, given, flag_for(name))
            for name in LIMIT_FIELDS
            if (given := getattr(options, name)) is not None
        }
    file = _settings_file(options.config, problems)
    if options.config:
        chosen = [file.connections[name] for name in _picked(options.connection or [ALL], file.connections, problems)]
    else:
        chosen = _saved(options.connection, problems) if options.connection else []
    for source in sources:
        with noting(problems):
            chosen.append(_from_command_line(source, file.limits))
    with ExitStack() as cleanup:
        if options.demo:
            chosen.append(connection_settings("demo", str(cleanup.enter_context(demo_database())), _DEMO, file.limits))
        if not chosen and not problems:
            chosen = _by_default(options, file.limits)
        if problems is not None:
            chosen = _without_clashes(chosen, problems)
        connections = tuple(replace(each, limits=each.limits.overridden(overrides)) for each in chosen)
        yield Settings(connections, _without_absent_queries(file, connections), file.folder)


def _without_clashes(chosen: Sequence[ConnectionSettings], problems: Problems) -> list[ConnectionSettings]:
    kept: tuple[ConnectionSettings, ...] = ()
    for each in chosen:
        with noting(problems):
            kept = Settings((*kept, each)).connections
    return list(kept)


def _without_absent_queries(file: SettingsFile, served: Sequence[ConnectionSettings]) -> ServerOptions:
    """The list of tools may name the saved queries of a connection that --connection leaves out."""
    left_out = file.connections.keys() - {each.name for each in served}
    absent = {query for name in left_out for query in file.connections[name].options.queries}
    listed = file.options.tools
    return structs.replace(file.options, tools=listed and tuple(name for name in listed if name not in absent))


def _settings_file(given: Sequence[str], problems: Problems) -> SettingsFile:
    if len(given) > 1:
        raise SettingsError("--config can be given only once")
    if not given:
        return _NO_FILE
    # A client starts the server without a shell, so nobody else expands the tilde.
    file = Path(os.path.expanduser(given[0]))
    with noting(problems):
        return read_settings_file(file)
    return sound_parts_of(file, problems)


def _from_command_line(argument: str, limits: Limits) -> ConnectionSettings:
    settings = connection_from_argument(argument, limits)
    if not settings.url.scheme and settings.url.file.suffix.lower() == ".toml":
        raise SettingsError("a .toml file holds settings, and is no database. Give it after --config")
    if settings.url.holds_secret:
        log.warning(
            "the URL of %s holds a secret, and other users can read a command line. "
            "Use DBLOUPE_URL, --config with password_env, or `dbloupe connections add`",
            settings.name,
        )
    return settings


def _by_default(options: argparse.Namespace, limits: Limits) -> list[ConnectionSettings]:
    if url := os.environ.get("DBLOUPE_URL"):
        return [connection_from_argument(url, limits)]
    if options.config:
        raise SettingsError(f"{options.config[0]} names no database. Add a [connections.NAME] table with a url")
    return _saved([ACTIVE])


def _saved(wanted: Sequence[str], problems: Problems = None) -> list[ConnectionSettings]:
    store = read_store()
    if not store.connections:
        raise SettingsError(
            "no database was given, and none is saved. Name a file or URL, use --config, set DBLOUPE_URL, "
            "save one with `dbloupe connections add`, or try --demo"
        )
    if not store.active and ACTIVE in map(str.lower, wanted):
        raise SettingsError("no saved connection is active. Choose one with `dbloupe connections use NAME`")
    wanted = [store.active if store.active and name.lower() == ACTIVE else name for name in wanted]
    # The first connection is the tools' default.
    active_first = sorted(store.connections, key=lambda name: name != store.active)
    chosen = []
    for name in _picked(wanted, active_first, problems):
        with noting(problems):
            chosen.append(store.settings(name))
    return chosen


def _picked(wanted: Sequence[str], names: Collection[str], problems: Problems) -> list[str]:
    """In the order asked for, each once."""
    picked: list[str] = []
    for name in wanted:
        with noting(problems):
            picked += names if name.lower() == ALL else [find_name(name, names)]
    return list(dict.fromkeys(picked))

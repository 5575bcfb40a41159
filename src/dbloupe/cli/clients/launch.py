"""What a client must run, and with which variables, for `serve` to find what this command line names."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dbloupe.cli.clients.portable_url import PortableUrl, portable_url, whole_path
from dbloupe.cli.clients.program import program
from dbloupe.cli.databases import chosen_settings
from dbloupe.config.limits import LIMIT_FIELDS, flag_for
from dbloupe.config.settings import ConnectionSettings
from dbloupe.config.store import store_file
from dbloupe.engines import engine_for
from dbloupe.model.errors import SettingsError


@dataclass(frozen=True, slots=True)
class Launch:
    command: list[str]
    # With their values, none of them secret.
    variables: dict[str, str]
    # By name alone, to be handed on from the client's own environment.
    needed_variables: list[str]
    # The databases whose password was taken out of their URL.
    stripped: list[PortableUrl]


def launch_for(options: argparse.Namespace) -> Launch:
    """Refuses the settings that `serve` would refuse, where the user can still read why."""
    sources = options.databases
    is_by_default = not (sources or options.demo or options.config or options.connection)
    if is_by_default and (url := os.environ.get("DBLOUPE_URL")):
        sources, is_by_default = [url], False
    urls = [portable_url(source) for source in sources]
    arguments = [each.argument for each in urls]
    with chosen_settings(options, arguments) as settings:
        for connection in settings.connections:
            engine_for(connection.url)
    command = [*program(), "serve", *arguments, *_flags(options)]
    if any("\ud800" <= character <= "\udfff" for character in "".join(command)):
        raise SettingsError("a client's file holds only UTF-8 text, and a path or an argument is not")
    reads_store = is_by_default or (options.connection and not options.config)
    store_has_moved = os.environ.get("DBLOUPE_CONFIG_DIR") or os.environ.get("XDG_CONFIG_HOME")
    variables = {"DBLOUPE_CONFIG_DIR": str(store_file().parent)} if reads_store and store_has_moved else {}
    stripped = [each for each in urls if each.password]
    return Launch(command, variables, _needed_variables(settings.connections, bool(stripped)), stripped)


def _flags(options: argparse.Namespace) -> list[str]:
    flags = ["--demo"] if options.demo else []
    for file in options.config:
        flags += "--config", str(whole_path(Path(os.path.expanduser(file))))
    for name in options.connection:
        flags += "--connection", name
    for name in LIMIT_FIELDS:
        if (given := getattr(options, name)) is not None:
            flags += flag_for(name), given
    return flags


def _needed_variables(connections: Sequence[ConnectionSettings], uses_keyring: bool) -> list[str]:
    """Most clients start a server with few of their variables, or without those that look secret."""
    named = (each.options.password_env for each in connections)
    # What does not look like a variable's name may be the password itself, written in the wrong place.
    passwords = {name for name in named if name.isupper() or name in os.environ}
    sockets = {
        "DBUS_SESSION_BUS_ADDRESS": uses_keyring or any(each.in_keyring for each in connections),
        "SSH_AUTH_SOCK": any(each.options.ssh for each in connections),
    }
    return sorted(passwords | {name for name, is_used in sockets.items() if is_used and name in os.environ})

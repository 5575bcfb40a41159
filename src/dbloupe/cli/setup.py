"""Print the configuration that has an MCP client start dbloupe, or with --write put it into the client's file."""

import argparse
import re
import shlex
import sys
from pathlib import Path

from dbloupe.cli.clients.client_file import Change
from dbloupe.cli.clients.known import CLIENTS, Client
from dbloupe.cli.clients.launch import Launch, launch_for
from dbloupe.cli.clients.portable_url import PortableUrl
from dbloupe.cli.databases import add_database_flags
from dbloupe.config import saved
from dbloupe.config.store import SavedConnection
from dbloupe.config.system_keyring import KeyringError, read_password
from dbloupe.model.errors import SettingsError

# What every one of the clients accepts.
_SERVER_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("client", choices=CLIENTS, metavar="CLIENT", help=", ".join(CLIENTS))
    parser.add_argument("databases", nargs="*", metavar="[NAME=]URL", help="a URL or a file's path, as for serve")
    parser.add_argument("--write", action="store_true", help="merge it into the client's file, after a backup")
    parser.add_argument("--name", default="dbloupe", help="the server's name in the client (default dbloupe)")
    add_database_flags(parser)


def run(options: argparse.Namespace) -> int:
    if not _SERVER_NAME.fullmatch(options.name):
        raise SettingsError("--name takes up to 64 letters, digits, _ and -")
    client, launch = CLIENTS[options.client], launch_for(options)
    (_write if options.write else _print)(client, options.name, launch)
    if launch.needed_variables:
        where = "the environment that it starts in" if client.passes_variables else 'an "env" that you add to the entry'
        _tell(f"The server needs {' and '.join(launch.needed_variables)}, which {client.title} takes from {where}.")
    databases = launch.command[launch.command.index("serve") + 1 :]
    _tell(f"Nothing was connected to. To check it: {shlex.join(['dbloupe', 'doctor', *databases])}")
    return 0


def _print(client: Client, name: str, launch: Launch) -> None:
    sys.stdout.buffer.write(client.syntax.merged("", {client.servers_key: {name: client.entry(launch)}}).encode())
    sys.stdout.flush()
    _tell(f"This belongs in {client.file()}. Add --write to merge it there.")
    for each in launch.stripped:
        _tell(
            f"The password of {each.name} is left out. --write keeps it in the system keyring, for the server to find."
        )


def _write(client: Client, name: str, launch: Launch) -> None:
    change = Change(client, name, client.entry(launch))
    for each in launch.stripped:
        _keep_password(each)
    if not change.is_needed:
        _tell(f"{change.file} already has this entry.")
        return
    if backup := change.write():
        _tell(f"The old file is kept as {backup}")
    _tell(f"Wrote {name} to {change.file}. Restart {client.title} to use it.")


def _keep_password(database: PortableUrl) -> None:
    """As a saved connection, so that it can be listed and removed. The server finds the password by the URL."""
    entry = SavedConnection(url=database.url, folder=str(Path.cwd()))
    try:
        if read_password(entry.keyring_account(database.name)) != database.password:
            saved.add_connection(database.name, entry, database.password)
            _tell(f"The password is in the system keyring, with the saved connection {database.name}.")
    except KeyringError as error:
        raise SettingsError(
            f"a client's file is no place for a password, and {error}, so nothing was written. Leave the password "
            "out of the URL and use the driver's own file, such as ~/.pgpass, or run `dbloupe connections add` "
            "with --password-env or --password-command, and then this with --connection NAME"
        ) from None


def _tell(news: str) -> None:
    """On stderr, which leaves stdout to the configuration alone."""
    print(news, file=sys.stderr)

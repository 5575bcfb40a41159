"""Serve databases to an MCP client, over stdin and stdout."""

import argparse
import asyncio

from dbloupe.cli.databases import add_database_flags, chosen_settings
from dbloupe.gate.connection import Connections
from dbloupe.tools.toolbox import Toolbox


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("databases", nargs="*", metavar="[NAME=]URL", help="a URL or a file's path (or DBLOUPE_URL)")
    add_database_flags(parser)


def run(options: argparse.Namespace) -> int:
    with chosen_settings(options, options.databases) as settings:
        toolbox = Toolbox(Connections(settings))
        # The SDK takes a second to load, which --help and a bad URL should not wait for.
        from dbloupe.server.stdio import serve_stdio

        asyncio.run(serve_stdio(toolbox))
    return 0

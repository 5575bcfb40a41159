"""Check the settings and each connection, and say how to mend them. Exits with 1 on a warning, and 2 on an error."""

import argparse
import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from dbloupe.cli.databases import add_database_flags, chosen_settings
from dbloupe.cli.printing import escaped, print_lines
from dbloupe.config.redaction import redact
from dbloupe.config.salvage import noting
from dbloupe.config.settings import ConnectionSettings, Settings
from dbloupe.explore.checkup import Check, Verdict, check_connection
from dbloupe.gate.connections import Connections
from dbloupe.tools.toolboxes import Toolboxes

_MEND = "Mend it as the message says: until then `dbloupe serve` does not start."
_VALID = Check(Verdict.OK, "settings", "They are valid.")
_SIGN_IN = Check(
    Verdict.UNCHECKED, "sign-in", "The secrets and the issuer under [auth]: only `serve --http` uses them."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("databases", nargs="*", metavar="[NAME=]URL", help="a URL or a file's path, as for serve")
    add_database_flags(parser)


def run(options: argparse.Namespace) -> int:
    problems: list[str] = []
    sections: dict[str, list[Check]] = {}
    signs_in = False
    with noting(problems), chosen_settings(options, options.databases, problems) as settings:
        signs_in = bool(settings.options.auth)
        sections = asyncio.run(_check_all(_sound_connections(settings, problems)))
    of_settings = [Check(Verdict.ERROR, "settings", problem, _MEND) for problem in problems]
    sections = {"Settings": (of_settings or [_VALID]) + [_SIGN_IN] * signs_in} | sections
    counts = Counter(check.verdict for checks in sections.values() for check in checks)
    for title, checks in sections.items():
        print_lines([title, *_lines(checks), ""])
    errors, warnings = counts[Verdict.ERROR], counts[Verdict.WARNING]
    print_lines([f"Errors: {errors}. Warnings: {warnings}. Unchecked: {counts[Verdict.UNCHECKED]}."])
    return 2 if errors else 1 if warnings else 0


def _sound_connections(settings: Settings, problems: list[str]) -> Connections:
    """Each is tried by itself first, since a server stops at the first that is wrong."""
    with noting(problems):
        Connections(replace(settings, connections=()))
    settings = replace(settings, options=structs.replace(settings.options, audit=None))
    sound: list[ConnectionSettings] = []
    for each in settings.connections:
        with noting(problems):
            Connections(replace(settings, connections=(each,)))
            sound.append(each)
    connections = Connections(replace(settings, connections=tuple(sound)))
    # The list of tools may name a saved query of a connection that was left out.
    if not problems:
        with noting(problems):
            Toolboxes(connections, is_shared=False)
    return connections


async def _check_all(connections: Connections) -> dict[str, list[Check]]:
    async with connections:
        found = await asyncio.gather(*map(check_connection, connections))
    return {f"{each.name} ({each.engine_name})": checks for each, checks in zip(connections, found, strict=True)}


def _lines(checks: Sequence[Check]) -> Iterator[str]:
    for check in checks:
        yield escaped(f"  {check.verdict.value:<10}{check.topic:<10}{redact(check.text)}")
        if check.fix:
            yield escaped(f"{'':<22}Fix: {redact(check.fix)}")

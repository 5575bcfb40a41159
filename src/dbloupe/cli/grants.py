"""Print the SQL for an account that can only read, and only what the hide and mask rules leave. Nothing is run."""

import argparse
import asyncio
import sys

from dbloupe.cli.databases import add_database_flags, chosen_settings
from dbloupe.cli.printing import escaped, print_lines
from dbloupe.config.redaction import redact
from dbloupe.explore.reader_script import reader_script
from dbloupe.gate.connections import Connections
from dbloupe.gate.reader_plan import stays_text
from dbloupe.model.account import Remark
from dbloupe.model.errors import LoupeError, SettingsError

_ACCOUNT = "dbloupe_reader"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("databases", nargs="*", metavar="[NAME=]URL", help="as an account that sees every table")
    parser.add_argument("--account", default=_ACCOUNT, metavar="NAME", help=f"the new account (default {_ACCOUNT})")
    add_database_flags(parser)


def run(options: argparse.Namespace) -> int:
    with chosen_settings(options, options.databases) as settings:
        if len(settings.connections) > 1:
            names = ", ".join(each.name for each in settings.connections)
            raise SettingsError(f"grants works on one database at a time. Choose with --connection from: {names}")
        if settings.connections[0].options.tenant_schema:
            raise SettingsError("grants makes one account for a whole database, and tenants need a role each")
        try:
            script = asyncio.run(_script(Connections(settings), options.account))
        except LoupeError as error:
            print(escaped(redact(f"dbloupe: {error.message}. {error.suggestion or ''}".strip())), file=sys.stderr)
            return 1
    # Not redacted: no secret is in reach of it, and a password that is also a table's name would spoil the SQL.
    print_lines(f"-- {escaped(each.text)}" if isinstance(each, Remark) else f"{each};" for each in script)
    return 0


async def _script(connections: Connections, account: str) -> list[str | Remark]:
    async with connections:
        [connection] = connections
        if not connection.accounts.script:
            return [Remark(connection.accounts.advice)]
        # To grant to PUBLIC is to grant to everyone.
        if account.lower() == "public" or not stays_text(account, connection.dialect):
            raise SettingsError("--account must be a name other than public, without a backslash or control character")
        # A misspelt rule would have its column granted.
        if unmatched := await connection.inspect(lambda inspection: inspection.unmatched_rules(connection.rules)):
            rules = ", ".join(f"{rule.text!r} in {rule.setting}" for rule in unmatched)
            raise SettingsError(f"nothing matches {rules}. Mend or remove it, or use an account that sees every table")
        script = await connection.inspect(lambda inspection: reader_script(inspection, account, connection.dialect))
    changes = connection.may_write or connection.may_create
    return script + [Remark("This connection offers writes, which that account cannot make.")] * changes

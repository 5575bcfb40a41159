"""The `execute` and `insert_rows` tools."""

from collections.abc import Mapping
from functools import partial

from dbloupe.gate.connection import Connection
from dbloupe.gate.writing import UnconfirmedError, WritingVisit
from dbloupe.model.caller import Caller
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.tools.arguments import Argument
from dbloupe.tools.query import PARAMS, SQL
from dbloupe.tools.tool import Call, Effect, Tool


async def execute(
    connection: Connection, caller: Caller, sql: str, params: Mapping[str, object], *, dry_run: bool = False
) -> int:
    """The rows affected. A write to every row is first put to the person."""
    write = partial(WritingVisit.execute, sql=sql, params=params, dry_run=dry_run)
    try:
        return await connection.change(partial(write, is_confirmed=False))
    except UnconfirmedError as unconfirmed:
        if not caller.ask:
            raise
        # No connection is held, and no clock runs, while the person thinks.
        question = f"This {unconfirmed.verb} on {connection.name} has no WHERE, so it changes every row. Run it?"
        if not await caller.confirms(f"{question}\n\n{unconfirmed.sql}", "Run it"):
            raise LoupeError(ErrorKind.REFUSED, "the person did not agree, so nothing was changed") from None
    return await connection.change(partial(write, is_confirmed=True))


async def _execute(call: Call) -> dict[str, object]:
    given, dry_run, connection = call.arguments, call.arguments.get("dry_run", False), call.connection
    rows = await execute(connection, call.caller, given["sql"], given.get("params", {}), dry_run=dry_run)
    reply: dict[str, object] = {"affected_rows": rows, "committed": not dry_run}
    if rows > (most := connection.limits.max_affected_rows):
        reply["note"] = f"For real this would be refused (max_affected_rows={most})."
    return reply


async def _insert_rows(call: Call) -> dict[str, object]:
    rows = await call.connection.change(lambda visit: visit.insert(call.arguments["table"], call.arguments["rows"]))
    return {"affected_rows": rows, "committed": True}


EXECUTE = Tool(
    "execute",
    "Run one INSERT, UPDATE or DELETE, and commit it.",
    [SQL, PARAMS, Argument("dry_run", "boolean", "Only count the rows, then roll back")],
    _execute,
    effect=Effect.CHANGES,
    offered_by=lambda connection: connection.may_write,
)
INSERT_ROWS = Tool(
    "insert_rows",
    "Add rows to a table: all of them or none.",
    [
        Argument("table", "string", required=True),
        Argument("rows", "array", "Values by column. Give decimals as strings", True, fields=(), may_be_empty=True),
    ],
    _insert_rows,
    effect=Effect.ADDS,
    offered_by=lambda connection: connection.may_write,
)

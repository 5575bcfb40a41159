"""The `execute` and `insert_rows` tools."""

from functools import partial

from dbloupe.gate.writing import UnconfirmedError, WritingVisit
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.tools.arguments import Argument
from dbloupe.tools.query import PARAMS, SQL
from dbloupe.tools.tool import Call, Effect, Tool


async def _execute(call: Call) -> dict[str, object]:
    sql, params = call.arguments["sql"], call.arguments.get("params", {})
    dry_run, connection = call.arguments.get("dry_run", False), call.connection
    execute = partial(WritingVisit.execute, sql=sql, params=params, dry_run=dry_run)
    try:
        rows = await connection.change(partial(execute, is_confirmed=False))
    except UnconfirmedError as unconfirmed:
        if not call.caller.confirm:
            raise
        # No connection is held, and no clock runs, while the person thinks.
        question = f"This {unconfirmed.verb} on {connection.name} has no WHERE, so it changes every row. Run it?"
        if not await call.caller.confirm(f"{question}\n\n{unconfirmed.sql}"):
            raise LoupeError(ErrorKind.REFUSED, "the person did not agree, so nothing was changed") from None
        rows = await connection.change(partial(execute, is_confirmed=True))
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

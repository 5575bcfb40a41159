"""The `create_table` and `create_database` tools."""

from dbloupe.gate.connection import Connection
from dbloupe.model.definition import NewColumn
from dbloupe.tools.arguments import Argument
from dbloupe.tools.tool import Call, Effect, Tool

_NAME = Argument("name", "string", required=True)
_IF_NOT_EXISTS = Argument("if_not_exists", "boolean")
_COLUMN = (
    _NAME,
    Argument("type", "string", "Such as VARCHAR(80)", required=True),
    Argument("primary_key", "boolean"),
    Argument("not_null", "boolean"),
    Argument("unique", "boolean"),
    Argument("default", "string", "A value without quotes, or CURRENT_TIMESTAMP"),
)


async def _create_table(call: Call) -> dict[str, object]:
    given = call.arguments
    columns = [NewColumn(**column) for column in given["columns"]]
    name, is_new = await call.connection.change(
        lambda visit: visit.create_table(given["name"], columns, if_not_exists=given.get("if_not_exists", False))
    )
    return {"table": name, "created": is_new}


async def _create_database(call: Call) -> dict[str, object]:
    given = call.arguments
    name, is_new = await call.connection.change(
        lambda visit: visit.create_database(given["name"], if_not_exists=given.get("if_not_exists", False))
    )
    return {"database": name, "created": is_new}


def _creates_databases(connection: Connection) -> bool:
    writing = connection.dialect.writing
    return connection.may_create and not connection.tenant and bool(writing and writing.creates_databases)


CREATE_TABLE = Tool(
    "create_table",
    "Create an empty table.",
    [_NAME, Argument("columns", "array", required=True, fields=_COLUMN), _IF_NOT_EXISTS],
    _create_table,
    effect=Effect.ADDS,
    offered_by=lambda connection: connection.may_create,
)
CREATE_DATABASE = Tool(
    "create_database",
    "Create an empty database on the same server.",
    [_NAME, _IF_NOT_EXISTS],
    _create_database,
    effect=Effect.ADDS,
    offered_by=_creates_databases,
)

"""The database of the HANA profile's tests, in the fake: no real server can be had."""

import pytest
from mcp import MCPError, types

SCHEMA = (
    "CREATE TABLE notes (id BIGINT PRIMARY KEY, text NVARCHAR(20) NOT NULL, price DECIMAL(20, 2), day DATE)",
    "INSERT INTO notes VALUES (9007199254740993, 'drop me', 1.50, '2026-03-15')",
    "INSERT INTO notes VALUES (2, 'two', NULL, NULL)",
    "CREATE VIEW texts AS SELECT text FROM notes",
    *(f"CREATE SCHEMA {name}" for name in ("sales", "hr", "t_acme", "t_zeta")),
    *(f"CREATE TABLE {name}.people (name NVARCHAR(20))" for name in ("sales", "hr", "t_acme", "t_zeta")),
    *(f"INSERT INTO {name}.people VALUES ('of {name}')" for name in ("sales", "hr", "t_acme", "t_zeta")),
    "CREATE PUBLIC SYNONYM staff FOR hr.people",
    "CREATE PUBLIC SYNONYM sellers FOR sales.people",
    "CREATE PROCEDURE hr.looked_up () READS SQL DATA AS BEGIN SELECT name FROM hr.people; END",
    "CREATE PROCEDURE wiped () AS BEGIN DELETE FROM notes; END",
)


def rpc_error(assistant, tool, /, **arguments):
    with pytest.raises(MCPError) as failed:
        assistant.raw(tool, **arguments)
    return failed.value.code, failed.value.message


def answering(action, **content):
    """A client's way to reply to a form, with the forms that it was shown."""

    async def reply(context, params):
        reply.forms.append(params.requested_schema["properties"])
        return types.ElicitResult(action=action, content=content or None)

    reply.forms = []
    return reply

"""The `profile_table` tool."""

from typing import Any

from dbloupe.explore.profile import SAMPLE_ROWS, Profile
from dbloupe.gate.names import find_column
from dbloupe.gate.visit import Visit
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.values import json_size
from dbloupe.tools.arguments import Argument
from dbloupe.tools.tool import Call, Tool

_ROOM_FOR_NOTE = 200
# The rest of the time limit is for stopping a query and replying with the columns that are done.
_SHARE_OF_TIME = 0.9


async def _profile_table(call: Call) -> dict[str, Any]:
    limits = call.connection.limits
    reply: dict[str, Any] = {}
    names: list[str] = []
    done: list[dict[str, Any]] = []

    def work(visit: Visit) -> None:
        table = visit.detail(call.arguments["table"])
        columns = [find_column(name, table, visit.dialect) for name in call.arguments.get("columns", [])]
        columns = list(dict.fromkeys(columns)) or list(table.columns)
        profile = Profile(visit, table, whole=call.arguments.get("exact", False))
        names[:], done[:] = [visit.dialect.spell(column.name) for column in columns], []
        reply.update(_heading(profile, table.table.estimated_rows), table=visit.dialect.spell_table(table.table.name))
        for facts in profile.columns(columns[: limits.max_columns]):
            if done and json_size([reply, done, facts]) + _ROOM_FOR_NOTE > limits.max_bytes:
                break
            done.append(facts)

    try:
        await call.connection.visit(work, limits.timeout * _SHARE_OF_TIME)
        limit = "max_columns" if len(done) == limits.max_columns else "max_bytes"
    except LoupeError as error:
        if error.kind is not ErrorKind.TIMEOUT or not done:
            raise
        limit = "timeout"
    columns = list(done)
    if left_out := names[len(columns) :]:
        cut = f"{len(left_out)} columns from {left_out[0]} on were left out ({limit}). Ask for them in columns."
        reply |= {"truncated": True, "note": f"{reply.get('note', '')} {cut}".strip()}
    return {"table": reply["table"]} | reply | {"columns": columns}


def _heading(profile: Profile, estimate: int | None) -> dict[str, Any]:
    if not profile.is_sampled:
        return {"row_count": profile.rows_read, "sampled": False}
    which = f"{profile.rows_read} sampled rows" if profile.is_spread else f"the first {profile.rows_read} rows"
    known = estimate if estimate and estimate > SAMPLE_ROWS else None
    count = "row_count is an estimate" if known else f"There are more than {SAMPLE_ROWS} rows"
    return {"row_count": known, "sampled": True, "note": f"{count}; the rest is of {which}. exact=true reads all."}


PROFILE_TABLE = Tool(
    "profile_table",
    "Row count, and each column's nulls, distinct count, range and common values.",
    [
        Argument("table", "string", required=True),
        Argument("columns", "array"),
        Argument("exact", "boolean", "Never sample"),
    ],
    _profile_table,
)

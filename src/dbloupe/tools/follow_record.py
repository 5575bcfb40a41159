"""The `follow_record` tool."""

from dataclasses import replace
from typing import Any

import msgspec

from dbloupe.config.limits import Limits
from dbloupe.explore.records import Hop, Record
from dbloupe.gate.budget import take_rows
from dbloupe.gate.visit import Visit
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.results import Cursor, Rows
from dbloupe.model.values import json_size
from dbloupe.tools.arguments import Argument
from dbloupe.tools.tool import Call, Tool

_ROWS_OF_A_HOP = 5
_NEIGHBOURS_CELL_CHARS = 200
_LEAST_BYTES_OF_A_HOP = 700
_ROOM_FOR_NOTE = 300
_OF_ONE_TABLE = frozenset({ErrorKind.PERMISSION, ErrorKind.REFUSED, ErrorKind.UNKNOWN_TABLE, ErrorKind.QUERY_FAILED})


async def _follow_record(call: Call) -> dict[str, Any]:
    return await call.connection.visit(lambda visit: _follow(visit, call.arguments["table"], call.arguments["key"]))


def _follow(visit: Visit, table: str, key: dict[str, object]) -> dict[str, Any]:
    record, limits = Record(visit, visit.table(table), key), visit.limits
    row, hops = record.row(), list(record.hops())
    reply: dict[str, Any] = {
        "table": record.name,
        "row": _within(row, replace(limits, max_bytes=limits.max_bytes // 2)),
    }
    if not row.rows:
        return {"note": "No row has this key."} | reply
    reply |= {"points_to": [], "pointed_to_by": []}
    for place, hop in enumerate(hops):
        room = limits.max_bytes - json_size(reply) - _ROOM_FOR_NOTE - json_size([hop.table, hop.condition])
        share = max(room // (len(hops) - place), _LEAST_BYTES_OF_A_HOP)
        if room < share:
            note = f"{len(hops) - place} more keys were not followed (max_bytes). describe_tables lists them."
            return {"truncated": True, "note": note} | reply
        cell_chars = min(limits.max_cell_chars, _NEIGHBOURS_CELL_CHARS)
        rows = _neighbours(record, hop, replace(limits, max_bytes=share, max_cell_chars=cell_chars))
        reply["points_to" if hop.outgoing else "pointed_to_by"].append({"table": hop.table, "on": hop.condition} | rows)
    return reply if hops else {"note": "No declared key leads to or from this table."} | reply


def _neighbours(record: Record, hop: Hop, limits: Limits) -> dict[str, Any]:
    try:
        rows = record.follow(hop, _ROWS_OF_A_HOP + 1)
    except LoupeError as error:
        if error.kind not in _OF_ONE_TABLE:
            raise
        return {"error": error.kind}
    if not rows.rows:
        return {"row_count": 0}
    fitted = _within(rows, replace(limits, max_rows=min(limits.max_rows, _ROWS_OF_A_HOP)))
    return dict(msgspec.to_builtins(fitted))


def _within(rows: Rows, limits: Limits) -> Rows:
    smaller = take_rows(Cursor(rows.columns, rows.types, rows.rows), limits, lambda kept: "Use query for the rest.")
    return smaller if smaller.truncated else rows


FOLLOW_RECORD = Tool(
    "follow_record",
    "One row, the rows it points to and the rows that point to it.",
    [Argument("table", "string", required=True), Argument("key", "object", 'Such as {"id":7}', required=True)],
    _follow_record,
)

"""The `export_query` tool."""

import asyncio
import os
from collections.abc import Awaitable, Callable

from dbloupe.gate.export import Export, folder_of
from dbloupe.tools.arguments import Argument
from dbloupe.tools.query import PARAMS, SQL
from dbloupe.tools.tool import Call, Effect, Tool

_SECONDS_BETWEEN_REPORTS = 1.0


async def _export_query(call: Call) -> dict[str, object]:
    settings, sql, params = call.connections.settings, call.arguments["sql"], call.arguments.get("params", {})
    folder = settings.folder / os.path.expanduser(settings.options.export_dir)
    folder = folder_of(call.connections.identity, folder.absolute())
    export, report = Export(folder, call.arguments["file"]), call.caller.report_progress
    reporting = asyncio.create_task(_keep_reporting(export, report)) if report else None
    try:
        await call.connection.visit(lambda visit: export.run(visit, sql, params), limit="export_timeout")
    finally:
        if reporting:
            reporting.cancel()
    note = {"note": " ".join(export.notes)} if export.notes else {}
    return {"path": str(export.file), "rows": export.rows, "bytes": export.size} | note


async def _keep_reporting(export: Export, report: Callable[[int], Awaitable[None]]) -> None:
    reported = -1
    while True:
        # The protocol wants each figure to be larger than the last.
        if (rows := export.rows) > reported:
            await report(reported := rows)
        await asyncio.sleep(_SECONDS_BETWEEN_REPORTS)


EXPORT_QUERY = Tool(
    "export_query",
    "Write a query's whole result to a new file, for the person.",
    [SQL, PARAMS, Argument("file", "string", "A name ending in .csv or .jsonl", required=True)],
    _export_query,
    effect=Effect.ADDS,
)

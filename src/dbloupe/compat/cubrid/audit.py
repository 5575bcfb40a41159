"""The original's audit line. It holds no SQL text, parameter or literal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from dbloupe.compat.cubrid.errors import class_of
from dbloupe.compat.cubrid.settings import Database
from dbloupe.config.redaction import redact
from dbloupe.gate.stderr import write_line
from dbloupe.guard.summary import summarize
from dbloupe.model.errors import LoupeError


@contextmanager
def audited(database: Database, tool: str, sql: str) -> Iterator[dict[str, Any]]:
    """Yields a place for the reply."""
    reply: dict[str, Any] = {}
    started, error_type = time.monotonic(), None
    try:
        yield reply
    except BaseException as error:
        error_type = class_of(error) if isinstance(error, LoupeError) else type(error).__name__
        raise
    finally:
        if database.is_audited:
            summary = summarize(sql, database.connection.dialect, database.connection.limits.max_sql_chars)
            named = (table.text for table in summary.tables if table.leader in {"FROM", "JOIN"})
            record = {
                "event": "statement",
                "tool": tool,
                "status": "error" if error_type else "ok",
                "category": summary.opening,
                "identifiers": [redact(name) for name in dict.fromkeys(named) if name.replace(".", "_").isidentifier()],
                "sql_length": len(sql),
                "row_count": reply.get("row_count", reply.get("affected_rows")),
                "truncated": reply.get("truncated"),
                "duration_ms": int((time.monotonic() - started) * 1000),
                "error_type": error_type,
            }
            write_line(msgspec.json.encode(record, order="sorted") + b"\n")

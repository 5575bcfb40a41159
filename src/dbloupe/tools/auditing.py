"""Filling in a call's audit record as the call goes on."""

import time
from collections.abc import Mapping
from typing import Any, Self

from dbloupe.gate.audit import Record
from dbloupe.gate.audit_log import AuditLog
from dbloupe.gate.connection import Connection
from dbloupe.model.caller import AnswerAwaitedError, Identity
from dbloupe.model.errors import LoupeError
from dbloupe.model.results import Rows
from dbloupe.tools.tool import Effect, Tool


class Auditing:
    """With no log it does nothing. However the call ends, leaving the context writes its record."""

    def __init__(
        self,
        log: AuditLog | None,
        caller: Identity,
        tool: Tool | None,
        connection: Connection | None,
        given: Mapping[str, object],
    ) -> None:
        self._log, self._tool, self._started = log, tool, time.monotonic()
        if not log:
            return
        self._record = Record(
            caller=caller.name,
            tenant=caller.tenant,
            tool=tool.name if tool else None,
            connection=connection.name if connection else None,
        )
        sql = tool.saved[1] if tool and tool.saved else given.get("sql")
        if connection and isinstance(sql, str):
            self._record.note_sql(sql, connection.dialect, connection.limits.max_sql_chars)

    def __enter__(self) -> Self:
        return self

    def before_running(self, arguments: Mapping[str, Any]) -> None:
        if not self._log or not self._tool:
            return
        if not self._tool.saved and "sql" not in arguments:
            made = arguments["name"] if self._tool.name == "create_table" else arguments.get("table")
            self._record.note_tables([made] if made else arguments.get("tables", []))
        if self._tool.effect is not Effect.READS:
            self._log.begin(self._record)

    def succeeded(self, result: object) -> None:
        if not self._log:
            return
        record = self._record
        record.status = "ok"
        if isinstance(result, Rows):
            record.rows, record.truncated = result.row_count, result.truncated
        elif isinstance(result, dict):
            record.rows, record.truncated = result.get("affected_rows", result.get("rows")), "truncated" in result
            record.status = "ok" if result.get("committed", True) else "dry_run"

    def failed(self, error: LoupeError) -> None:
        if self._log:
            self._record.status, self._record.error, self._record.rows = "error", error.kind, error.kept_rows

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if not self._log:
            return
        if kind:
            self._record.status = "awaiting_confirmation" if kind is AnswerAwaitedError else "cancelled"
        self._record.duration_ms = round((time.monotonic() - self._started) * 1000, 1)
        self._log.finish(self._record)

"""The record of one call. It holds no SQL text, literal, parameter or secret."""

import uuid
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, field

from dbloupe.config.redaction import redact
from dbloupe.engines import Dialect
from dbloupe.guard.summary import summarize
from dbloupe.model.errors import ErrorKind

_MOST_TABLES, _NAME_CHARS = 32, 130


class Record(Struct):
    """Every field is in every line, as null where it does not apply."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))
    caller: str | None = None
    tenant: str | None = None
    tool: str | None = None
    connection: str | None = None
    status: Literal["started", "ok", "dry_run", "error", "cancelled", "awaiting_confirmation"] = "started"
    category: str | None = None
    tables: list[str] = []
    sql_length: int | None = None
    rows: int | None = None
    truncated: bool | None = None
    duration_ms: float | None = None
    error: ErrorKind | None = None

    def note_tables(self, names: list[str]) -> None:
        first = list(dict.fromkeys(names))[:_MOST_TABLES]
        self.tables = [redact(name[:_NAME_CHARS]).encode(errors="replace").decode() for name in first]

    def note_sql(self, sql: str, dialect: Dialect, most_chars: int) -> None:
        summary = summarize(sql, dialect, most_chars)
        self.sql_length, self.category = len(sql), summary.verb or "OTHER"
        self.note_tables([table.text for table in summary.tables])

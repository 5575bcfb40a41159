"""The record of one call. It holds no SQL text, literal, parameter or secret."""

import uuid
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, field

from dbloupe.config.redaction import redact
from dbloupe.engines import Dialect
from dbloupe.guard.lexer import tokenize
from dbloupe.guard.references import references
from dbloupe.guard.shape import OTHER_STATEMENTS, after_named_queries
from dbloupe.guard.tokens import Tokens
from dbloupe.model.errors import ErrorKind, LoupeError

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
        """The statement may be one that the guard will refuse, for any reason."""
        self.sql_length, self.category = len(sql), "OTHER"
        with suppress(LoupeError):
            tokens = Tokens(tokenize(sql[:most_chars].removeprefix("\ufeff"), dialect.lexicon))
            self.note_tables([reference.text for reference in references(tokens, dialect)])
            self._note_category(tokens, 0, dialect)
            self._note_category(tokens, after_named_queries(tokens, dialect), dialect)

    def _note_category(self, tokens: Tokens, start: int, dialect: Dialect) -> None:
        word = next((token.key for token in tokens.all[start:] if token.key not in {"(", ";"}), "")
        # Any other first word might be a value that was pasted in the wrong place.
        if word in OTHER_STATEMENTS or any(opening.split()[0] == word for opening in dialect.statements):
            self.category = word

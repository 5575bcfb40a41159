"""The text of a reply, for success and for failure."""

import logging
from dataclasses import dataclass

from dbloupe.config.redaction import redact
from dbloupe.gate.budget import largest, shorten
from dbloupe.gate.connection import Connection
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.values import json_size, json_text

# A database may quote a whole value or statement in its message.
_LONGEST_MESSAGE = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    error: ErrorKind | None = None

    @property
    def is_error(self) -> bool:
        return self.error is not None


def success(result: object, max_bytes: int) -> Reply:
    text = json_text(result)
    if len(text.encode()) > max_bytes:
        message = f"not even the start of the reply fits in max_bytes={max_bytes}"
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, message, "The owner can raise --max-bytes.")
    return Reply(text)


def as_told(error: LoupeError, connection: Connection | None) -> LoupeError:
    """With errors = "category", the kind alone."""
    if not connection or connection.tells_error_details:
        return error
    log.warning("connection %s: %s: %r", connection.name, error.kind, error.message[:_LONGEST_MESSAGE])
    told = LoupeError(error.kind, f"{error.kind.replace('_', ' ')}; the details are in the server's log")
    told.kept_rows = error.kept_rows
    return told


def failure(error: LoupeError, max_bytes: int) -> Reply:
    parts = {"message": error.message, "suggestion": error.suggestion}
    safe = {key: safe_text(text) for key, text in parts.items() if text}

    def body(chars: int) -> dict[str, object]:
        kept = {} if error.kept_rows is None else {"kept_rows": error.kept_rows}
        return {"error": error.kind, **{key: shorten(text, chars) for key, text in safe.items()}, **kept}

    chars = largest(_LONGEST_MESSAGE, lambda chars: json_size(body(chars)) <= max_bytes)
    return Reply(json_text(body(chars)), error.kind)


def safe_text(text: str) -> str:
    """A failure's text, fit to leave the server."""
    return str(shorten(redact(text).encode(errors="replace").decode(), _LONGEST_MESSAGE))


def unexpected(tool: str, error: Exception) -> LoupeError:
    log.error("%s failed unexpectedly", tool, exc_info=error)
    message = f"dbloupe met an unexpected {type(error).__name__}; the server's log has the details"
    return LoupeError(ErrorKind.QUERY_FAILED, message)

"""The original's audit line. It holds no SQL and no credentials."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import msgspec

from dbloupe.gate.stderr import write_line
from dbloupe.model.errors import ErrorKind, LoupeError

_NUMBERS = count(1)


@dataclass
class Line:
    audit_id: str
    connection_id: str = ""
    status: str = "error"
    detail: str = ""


@contextmanager
def audited(tool: str, subject: str) -> Iterator[Line]:
    """A failure leaves with the line's id in its message."""
    line, started = Line(f"mcp-{int(time.time())}-{next(_NUMBERS):04}"), time.monotonic()
    try:
        yield line
        line.status = "denied" if line.status == "denied" else "ok"
    except LoupeError as error:
        is_denied = error.kind is ErrorKind.REFUSED
        line.status, line.detail = "denied" if is_denied else "error", error.kind
        what = f"read-only policy denied {subject}" if is_denied else f"{subject} failed"
        error.message = f"{what} [{line.audit_id}]: {error.message}"
        raise
    finally:
        record = {"audit_id": line.audit_id, "tool": tool, "connection_id": line.connection_id, "status": line.status}
        ending = {"duration_ms": int((time.monotonic() - started) * 1000)} | (
            {"detail": line.detail} if line.detail else {}
        )
        write_line(msgspec.json.encode(record | ending) + b"\n")

"""Diagnosis as a list of queries, each of which may be closed to the account."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from dbloupe.model.diagnosis import Diagnosis, Finding, Severity
from dbloupe.model.errors import ErrorKind, LoupeError

_CLOSED = frozenset({ErrorKind.PERMISSION, ErrorKind.UNKNOWN_TABLE, ErrorKind.UNKNOWN_COLUMN, ErrorKind.QUERY_FAILED})

Fetch = Callable[[str], list[Any]]


@dataclass(frozen=True)
class Check:
    topic: str
    sql: str
    # Takes the cells of one row.
    finding: Callable[..., Finding]
    # Said when the query fails, or when `complete` does not give a true value.
    lacking: str
    # For views that leave out what the account may not see, and do not say so.
    complete: str | None = None


def run_checks(checks: Iterable[Check], topic: str, fetch: Fetch) -> Diagnosis:
    diagnosis = Diagnosis()
    for check in (each for each in checks if each.topic == topic):
        try:
            diagnosis.findings += [check.finding(*row) for row in fetch(check.sql)]
            is_complete = not check.complete or any(row[0] for row in fetch(check.complete))
        except LoupeError as error:
            if error.kind not in _CLOSED:
                raise
            is_complete = False
        if not is_complete:
            diagnosis.not_checked.append(check.lacking)
    return diagnosis


def graded(figure: object, warning: float, critical: float = float("inf")) -> Severity:
    value = float(str(figure))
    return Severity.CRITICAL if value >= critical else Severity.WARNING if value >= warning else Severity.INFO

"""What is wrong with a database now."""

from dataclasses import dataclass, field
from enum import IntEnum

TOPICS = ("locks", "running", "slow_queries", "indexes", "health")


class Severity(IntEnum):
    CRITICAL = 0
    WARNING = 1
    INFO = 2


@dataclass(frozen=True, slots=True)
class Finding:
    severity: Severity
    text: str
    fix: str | None = None
    # Another session's statement, as the database gave it.
    sql: str | None = None


@dataclass(slots=True)
class Diagnosis:
    findings: list[Finding] = field(default_factory=list)
    # What could not be looked at, each with the privilege or extension that it needs.
    not_checked: list[str] = field(default_factory=list)

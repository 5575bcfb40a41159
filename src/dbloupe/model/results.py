"""Rows as an engine yields them, rows as a reply carries them, and plans."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec

from dbloupe.model.values import Value


@dataclass(slots=True)
class Cursor:
    """A result that is still being fetched. The gate stops reading when it has enough."""

    columns: Sequence[str]
    # None where only values have types; the gate then names the types that it saw.
    types: Sequence[str] | None
    rows: Iterable[Sequence[object]]
    # Caveats about the values. An engine may add to them while it yields rows.
    notes: list[str] = field(default_factory=list)


class Rows(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The table of a reply. The note stands before the rows so that it is read first."""

    row_count: int
    truncated: bool
    note: str | None = None
    columns: Sequence[str]
    types: Sequence[str]
    rows: Sequence[Sequence[Value]]


@dataclass(frozen=True, slots=True)
class Plan:
    text: str

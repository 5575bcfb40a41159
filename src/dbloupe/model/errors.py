"""Failures that are told to the user, each with a kind, a cause and, where known, the fix."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from enum import StrEnum

_GIVING_A_PASSWORD = (
    "Check the user name and password. The owner gives one by `dbloupe connections add --ask-password`, "
    "by password_env in a settings file, or in the driver's own file, such as ~/.pgpass."
)


class ErrorKind(StrEnum):
    REFUSED = "refused"
    SYNTAX = "syntax"
    UNKNOWN_TABLE = "unknown_table"
    UNKNOWN_COLUMN = "unknown_column"
    PERMISSION = "permission"
    TIMEOUT = "timeout"
    CONNECTION = "connection"
    BUSY = "busy"
    INVALID_ARGUMENT = "invalid_argument"
    UNKNOWN_OUTCOME = "unknown_outcome"
    QUERY_FAILED = "query_failed"


class LoupeError(Exception):
    """A failed call. It becomes the tool's error reply."""

    # Set where a write failed part-way, and no rollback could undo the rows before.
    kept_rows: int | None = None
    # The database's or driver's own name for the failure, where the engine passes one on.
    code: str | None = None

    def __init__(self, kind: ErrorKind, message: str, suggestion: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.suggestion = suggestion


class StaleConnectionError(LoupeError):
    """The connection was already closed when the statement was sent, so a fresh one may succeed."""

    def __init__(self, message: str) -> None:
        super().__init__(ErrorKind.CONNECTION, message)


class LoginRefusedError(LoupeError):
    """The database answered, and turned down the user name, password or token."""

    def __init__(self, message: str, suggestion: str = _GIVING_A_PASSWORD) -> None:
        super().__init__(ErrorKind.CONNECTION, message, suggestion)


class SettingsError(Exception):
    """A URL, flag, variable or setting that stops the start."""


def did_you_mean(wrong: str, known: Iterable[str]) -> str | None:
    """A sentence that names the known spelling nearest to `wrong`, if any is near."""
    spellings = {name.casefold(): name for name in known}
    nearest = get_close_matches(wrong[:200].casefold(), spellings, n=1)
    return f"Did you mean {spellings[nearest[0]]}?" if nearest else None


def first_few(names: Sequence[str], most: int) -> str:
    """For a message, which must stay short however many there are."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def install_advice(extra: str) -> str:
    return (
        f'In a clone of dbloupe, run uv tool install ".[{extra}]", or pip install ".[{extra}]" if you used pip. '
        "Name every extra that you use, with commas between."
    )

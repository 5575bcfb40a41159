"""Whoever makes a call, and the ways back to them while it runs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass


class AnswerAwaitedError(Exception):
    """The client will put this question to the person, and make the call again with the answer."""


@dataclass(frozen=True, slots=True)
class Identity:
    """By default the person at this machine, who has no roles and no tenant."""

    name: str = "local"
    roles: frozenset[str] = frozenset()
    tenant: str | None = None
    # One of many, as against a name that all callers share.
    is_individual: bool = False


@dataclass(frozen=True, slots=True)
class Tenant:
    """Where a caller is confined to. Names are as stored."""

    schema: str
    role: str | None = None


@dataclass(frozen=True, slots=True)
class Caller:
    # Puts a yes-or-no question to the person. None where the client has no way to.
    confirm: Callable[[str], Awaitable[bool]] | None = None
    # Tells how many rows are done.
    report_progress: Callable[[int], Awaitable[None]] | None = None

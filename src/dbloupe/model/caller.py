"""Whoever makes a call, and the ways back to them while it runs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass


class AnswerAwaitedError(Exception):
    """The client will put this question to the person, and make the call again with the answer."""


@dataclass(frozen=True, slots=True)
class Caller:
    name: str = "local"
    # Puts a yes-or-no question to the person. None where the client has no way to.
    confirm: Callable[[str], Awaitable[bool]] | None = None
    # Tells how many rows are done.
    report_progress: Callable[[int], Awaitable[None]] | None = None

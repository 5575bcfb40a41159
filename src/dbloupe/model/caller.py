"""Whoever makes a call, and the ways back to them while it runs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal


class AnswerAwaitedError(Exception):
    """The client will put the question to the person, and make the call again with the answer."""

    def __init__(self, question: "Question") -> None:
        super().__init__(question.text)
        self.question = question


@dataclass(frozen=True, slots=True)
class Question:
    """A form with one field."""

    text: str
    field: str
    title: str
    type: Literal["boolean", "string"]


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
    # Gives the field's value, or None if the person declines. It is itself None where the client has no way to ask.
    ask: Callable[[Question], Awaitable[object]] | None = None
    # Tells how many rows are done.
    report_progress: Callable[[int], Awaitable[None]] | None = None

    async def confirms(self, text: str, button: str) -> bool:
        return self.ask is not None and await self.ask(Question(text, "confirm", button, "boolean")) is True

"""How the guard words a refusal."""

from dbloupe.model.errors import ErrorKind, LoupeError


def refusal(subject: str, reason: str, suggestion: str | None = None) -> LoupeError:
    return LoupeError(ErrorKind.REFUSED, f"{subject[:200]} is refused: it {reason}", suggestion)

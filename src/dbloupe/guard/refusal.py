"""How the guard words a refusal."""

from dbloupe.model.errors import ErrorKind, LoupeError

# The subject where it is the text as a whole that is at fault, and no word in it.
WHOLE_TEXT = "the SQL"


class RefusalError(LoupeError):
    """Raised before the statement is sent, unlike what the engine's own lock stops."""

    def __init__(self, subject: str, reason: str, suggestion: str | None) -> None:
        super().__init__(ErrorKind.REFUSED, f"{subject[:200]} is refused: it {reason}", suggestion)
        self.subject = subject


def refusal(subject: str, reason: str, suggestion: str | None = None) -> LoupeError:
    return RefusalError(subject, reason, suggestion)

"""A write on its way to an engine, and how far it has got."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbloupe.model.deadline import Deadline
from dbloupe.model.statement import Statement


@dataclass(frozen=True, slots=True)
class Change:
    statements: Sequence[Statement]
    # With more rows affected than this, nothing is kept.
    most_rows: int
    is_dry_run: bool = False
    # False where no rollback helps, so that each statement stands by itself.
    is_undoable: bool = True


class Stake:
    """Shared by the thread that writes and the one that may have to answer without it."""

    def __init__(self) -> None:
        # Whether something that lasts may have reached the database.
        self.is_at_risk = False
        self.kept_rows: int | None = None

    def risk(self, deadline: Deadline) -> None:
        """Call before sending what cannot be taken back."""
        # Set first, so that whoever calls the work off and then finds it unset knows that nothing will be sent.
        before, self.is_at_risk = self.is_at_risk, True
        if deadline.expired:
            self.is_at_risk = before
            deadline.check()

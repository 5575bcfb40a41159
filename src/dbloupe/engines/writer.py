"""What an engine that can write provides."""

from abc import ABC, abstractmethod

from dbloupe.model.caller import Tenant
from dbloupe.model.change import Change, Stake
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Statement


class Writer(ABC):
    """A connection that is opened for one write and then closed, so that no read ever meets a writable one."""

    # Set by the gate.
    deadline: Deadline

    def confine(self, tenant: Tenant) -> None:
        """As `Session.confine`, once, before all else."""
        raise NotImplementedError("takes_tenants is declared, but no tenant is taken")

    def enter(self, schema: str) -> None:
        """As `Session.enter`, once, before all else."""
        raise NotImplementedError("this engine writes only where its URL says")

    @abstractmethod
    def apply(self, change: Change, stake: Stake) -> int:
        """The rows affected, even where they are too many to keep."""

    @abstractmethod
    def define(self, sql: str) -> None:
        """Run and commit a CREATE statement that dbloupe wrote itself."""

    @abstractmethod
    def cancel(self) -> None:
        """As `Session.cancel`."""

    @abstractmethod
    def close(self) -> None:
        """Rolls back whatever was not committed."""


def not_a_write() -> LoupeError:
    """For an engine's own lock on a writer."""
    return LoupeError(ErrorKind.REFUSED, "the database does not take this for one INSERT, UPDATE or DELETE")


class TransactionWriter(Writer):
    """For a database that holds a transaction open between messages."""

    @abstractmethod
    def run(self, statement: Statement) -> int:
        """Run one INSERT, UPDATE or DELETE, and nothing else, in the transaction. Begin that if need be."""

    @abstractmethod
    def commit(self) -> None: ...

    def apply(self, change: Change, stake: Stake) -> int:
        rows = 0
        for statement in change.statements:
            self.deadline.check()
            if not change.is_undoable:
                stake.risk(self.deadline)
            rows += self.run(statement)
            if not change.is_undoable:
                self.commit()
                stake.kept_rows = rows
        if change.is_undoable and not change.is_dry_run and rows <= change.most_rows:
            stake.risk(self.deadline)
            self.commit()
        return rows

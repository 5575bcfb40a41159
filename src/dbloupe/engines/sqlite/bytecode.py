"""Whether a statement only reads, from the program that EXPLAIN shows for it."""

from collections.abc import Sequence
from typing import Any

from dbloupe.engines.dialect import words
from dbloupe.engines.http.failures import malformed
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.results import Cursor

_COLUMNS = ["addr", "opcode", "p1", "p2", "p3", "p4"]
# Insert, IdxInsert and Delete are not here: a read uses them on its scratch tables.
_NOT_IN_A_READ = words("""
    AutoCommit Checkpoint Clear CreateBtree Destroy DropIndex DropTable DropTrigger IncrVacuum JournalMode OpenWrite
    ParseSchema Savepoint SetCookie SqlExec VCreate VDestroy VRename VUpdate Vacuum
""")


class Program:
    def __init__(self, explained: Cursor) -> None:
        self._steps: list[Sequence[Any]] = list(explained.rows)
        # An answer that is no program must not pass for one that has no write in it.
        if list(explained.columns[: len(_COLUMNS)]) != _COLUMNS or not self._steps:
            raise malformed("EXPLAIN gave no program")

    def check_only_reads(self, read_modes: Sequence[int] = (0,)) -> None:
        """`read_modes` are the kinds of transaction that cannot write, as the engine numbers them."""
        for _, opcode, _, mode, *_ in self._steps:
            if str(opcode) in _NOT_IN_A_READ or (opcode == "Transaction" and mode not in read_modes):
                raise more_than_a_read()

    @property
    def virtual_tables(self) -> set[str]:
        """Their addresses in the server's memory, which is all that a program says of them."""
        return {str(step[5]) for step in self._steps if step[1] == "VOpen"}


def more_than_a_read() -> LoupeError:
    return LoupeError(ErrorKind.REFUSED, "the database compiled the statement into more than a read, so it was not run")

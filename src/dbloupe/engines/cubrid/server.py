"""What the catalogue, the plans and the search for stored code need of a session, and know of its server."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from dbloupe.model.catalog import TableName
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.results import Cursor
from dbloupe.model.statement import Statement

Record = dict[str, Any]

PROBE = (
    r"SELECT VERSION() AS [version], CURRENT_USER AS [user], CHAR_LENGTH('\\') AS backslashes, [charset] FROM db_root"
)
# ISO-8859-1 is left out: such a database takes any bytes, and many hold Korean text.
_STRICT_CHARSETS = {4: "euckr", 5: "utf8"}


@dataclass(frozen=True)
class Server:
    version: str
    # In lower case, as owners are written in SQL. The catalogue has them in upper case.
    user: str

    @classmethod
    def of(cls, probe: Record, charset: str) -> "Server":
        if probe["backslashes"] != 2:
            message = "this server takes a backslash for an escape, so its SQL cannot be checked"
            raise LoupeError(ErrorKind.CONNECTION, message, "Set no_backslash_escapes=yes in cubrid.conf.")
        if (stored := _STRICT_CHARSETS.get(probe["charset"], charset)) != charset:
            message = f"the database's charset is {stored}, not {charset}"
            raise LoupeError(ErrorKind.CONNECTION, message, f"Put ?charset={stored} in the URL.")
        return cls(probe["version"], probe["user"].lower())

    @property
    def has_schemas(self) -> bool:
        """From 11.2 each user is a schema. Before, a table's name is unique in its database."""
        return tuple(map(int, self.version.split(".")[:2])) >= (11, 2)

    def name(self, owner: str | None, name: str) -> TableName:
        if not owner or not self.has_schemas:
            return TableName(None, name)
        return TableName(owner.lower(), name, owner.lower() == self.user)


class Reader(Protocol):
    server: Server

    def read(self, statement: Statement) -> AbstractContextManager[Cursor]: ...

    def records(self, sql: str) -> list[Record]:
        """The rows of a statement that dbloupe wrote itself, by column name, since the catalogue varies by version."""

    def plan(self, sql: str) -> str:
        """The optimiser's plan, and the statement as it rewrote it. Nothing runs."""

    def transaction(self) -> AbstractContextManager[None]: ...

"""How a session travels, and the account that `dbloupe grants` plans."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from dbloupe.model.catalog import Table


class Encryption(Enum):
    NONE = auto()
    UNVERIFIED = auto()
    # The certificate's authority is checked, but not the host's name in it.
    AUTHORITY_ONLY = auto()
    VERIFIED = auto()


@dataclass(frozen=True, slots=True)
class Transport:
    # None for a file or a socket.
    host: str | None = None
    encryption: Encryption = Encryption.NONE
    # How to have it encrypted and verified.
    fix: str = ""


@dataclass(frozen=True, slots=True)
class Readable:
    table: Table
    # None for the whole table, columns to come included.
    columns: tuple[str, ...] | None = None
    # Those that are hidden or masked.
    protected: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Withheld:
    table: Table
    # Completes "X is not granted: it ...".
    reason: str


@dataclass(frozen=True, slots=True)
class Reader:
    """An account that is yet to be made. `Dialect.quote` keeps each of these names text."""

    name: str
    readable: Sequence[Readable]
    withheld: Sequence[Withheld] = ()


@dataclass(frozen=True, slots=True)
class Remark:
    """Any text. It is printed as a comment."""

    text: str


# Each string is one statement, without its semicolon.
Script = Iterable[str | Remark]

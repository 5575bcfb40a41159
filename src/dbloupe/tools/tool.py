"""What a tool is."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from dbloupe.gate.connection import Connection
from dbloupe.gate.connections import Connections
from dbloupe.model.caller import Caller
from dbloupe.tools.arguments import Argument


@dataclass(frozen=True, slots=True)
class Call:
    # The one that the call named, or else the first.
    connection: Connection
    connections: Connections
    # Checked and converted. One that was not given is absent.
    arguments: Mapping[str, Any]
    # The tools that a note may point to.
    offered: Collection[str]
    caller: Caller


class Effect(Enum):
    READS = auto()
    ADDS = auto()
    # It may change or remove what is there.
    CHANGES = auto()


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    arguments: Sequence[Argument]
    # Returns the reply, which must fit the connection's max_bytes as JSON.
    run: Callable[[Call], Awaitable[object]]
    takes_connection: bool = True
    effect: Effect = Effect.READS
    # A tool is listed only if some connection offers it.
    offered_by: Callable[[Connection], bool] = lambda connection: True
    # For a saved query: its connection and its SQL.
    saved: tuple[Connection, str] | None = None

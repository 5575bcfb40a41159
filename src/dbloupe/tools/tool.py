"""What a tool is."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dbloupe.gate.connection import Connection, Connections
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


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    arguments: Sequence[Argument]
    # Returns the reply, which must fit the connection's max_bytes as JSON.
    run: Callable[[Call], Awaitable[object]]
    takes_connection: bool = True
    read_only: bool = True
    # A tool is listed only if some connection offers it.
    offered_by: Callable[[Connection], bool] = lambda connection: True

    @property
    def input_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": "object", "properties": {each.name: each.schema for each in self.arguments}}
        if required := [each.name for each in self.arguments if each.required]:
            schema["required"] = required
        return schema

"""What a database holds: tables, columns, keys and indexes. Names are as stored, never quoted."""

from dataclasses import dataclass, field

from msgspec import Struct


@dataclass(frozen=True, slots=True)
class TableName:
    schema: str | None
    name: str
    # True where SQL finds the table without its schema.
    bare: bool = field(default=True, compare=False)


@dataclass(frozen=True, slots=True)
class Table:
    """A table or anything that reads like one, as a listing shows it."""

    name: TableName
    kind: str = "table"
    estimated_rows: int | None = None
    comment: str | None = None
    # Set on partitions and internal storage, which listings fold under the table that they serve.
    part_of: TableName | None = None
    partitions: int = 0
    # The engine's own identifier, for its later look-ups.
    handle: int | None = None


# Not a dataclass, which is much slower to make: a catalogue may hold a hundred thousand.
class Column(Struct, frozen=True, gc=False):
    name: str
    type: str
    nullable: bool = True
    default: str | None = None
    # How the database computes the value: an expression, "identity" or the like.
    generated: str | None = None
    comment: str | None = None
    enum_values: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ForeignKey:
    """`columns` of `table` point to `target_columns` of `target`, pair by pair."""

    name: str | None
    table: TableName
    columns: tuple[str, ...]
    target: TableName
    target_columns: tuple[str, ...]
    on_delete: str = "no action"
    on_update: str = "no action"


@dataclass(frozen=True, slots=True)
class IndexKey:
    """One part of an index: a column's name, or else SQL text."""

    text: str
    is_expression: bool = False
    descending: bool = False


@dataclass(frozen=True, slots=True)
class Index:
    name: str
    keys: tuple[IndexKey, ...]
    unique: bool = False
    primary: bool = False
    # Left out for the engine's ordinary kind of index.
    method: str | None = None
    where: str | None = None


@dataclass(frozen=True, slots=True)
class TableDetail:
    table: Table
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    referenced_by: tuple[ForeignKey, ...] = ()
    indexes: tuple[Index, ...] = ()
    checks: tuple[str, ...] = ()
    partitioned_by: str | None = None


@dataclass(frozen=True, slots=True)
class ServerInfo:
    version: str
    # What the owner should know, such as an account that could do more than read.
    warnings: tuple[str, ...] = ()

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
    # Whether it is another table's child, other than as a partition.
    inherits: bool = False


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
    # Set by the gate.
    is_masked: bool = False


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
    # The engine's own, for a key that has no name.
    number: int | None = field(default=None, kw_only=True)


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
class Relation:
    """A table or view, with every way in which it shares values with another. Hide and mask rules go by this."""

    name: TableName
    columns: tuple[Column, ...] = ()
    # Columns that can be named although * leaves them out. One that stands for others is `generated` from them.
    unlisted_columns: tuple[Column, ...] = ()
    # Those that the account may not read.
    forbidden_columns: frozenset[str] = frozenset()
    # Only where GROUP BY this key lets a query use the other columns of the table, but not of a projection of it.
    grouping_key: tuple[str, ...] = ()
    # A view's query.
    query: str | None = None
    # Names of tables that it may read in some other way.
    sources: tuple[str, ...] = ()
    # It holds names or values of other tables, as the catalogue and statistics do.
    is_system: bool = False
    # What it reads cannot be known.
    is_opaque: bool = False
    ancestors: tuple[TableName, ...] = ()
    descendants: tuple[TableName, ...] = ()
    # As SQL: what decides that a row is in this table, and which of its own partitions a row is in.
    key_above: str = ""
    key_within: str = ""
    # The table whose values it stores under other names.
    storage_of: TableName | None = None
    # Further names that lead to it.
    spellings: tuple[str, ...] = ()
    # The names that may stand before its own, outermost first; by default, its schema.
    paths: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True, slots=True)
class ServerInfo:
    version: str
    # What the owner should know, such as an account that could do more than read.
    warnings: tuple[str, ...] = ()

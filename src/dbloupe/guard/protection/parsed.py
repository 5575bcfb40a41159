"""What a parser found in a statement."""

from dataclasses import dataclass

from dbloupe.guard.refusal import refusal
from dbloupe.model.errors import LoupeError


@dataclass(frozen=True, slots=True)
class Reference:
    """A place where a table is named. The numbers are indexes of tokens."""

    first: int
    last: int
    alias: int | None
    # Where WITH defines the name, if it does.
    defined_at: int | None
    # It has arguments, an index hint, a partition or the like, which only the table itself can take.
    needs_the_table: bool
    is_sampled: bool
    # Its columns are used without a * and without their names, as by a list of new names for them.
    is_used_whole: bool
    is_inserted_into: bool
    # A write may change it, so nothing can stand in its place.
    is_written: bool
    # For each plain key of its query's GROUP BY: the column's name, and the key's last token.
    group_keys: tuple[tuple[int, int], ...]
    # Each * in its query that takes in its columns. None for one that stands for more, or for fewer.
    stars: tuple[int | None, ...]


@dataclass(frozen=True, slots=True)
class Parsed:
    references: tuple[Reference, ...]
    # Where WITH defines a name.
    named_queries: frozenset[int]
    # Names of columns, aliases and the like: neither tables nor types.
    plain_names: frozenset[int]
    stars: frozenset[int | None]
    # For each result column, the token that it merely repeats: a column's name, or a *.
    outputs: tuple[int | None, ...]


def unresolved(reason: str) -> LoupeError:
    advice = "Where data is withheld, every table must be traced. Write plain FROM and JOIN clauses."
    return refusal("the statement", reason, advice)

"""What the rules come to for one table or view."""

from collections.abc import Iterator
from dataclasses import dataclass

from dbloupe.guard.effects import loosest_spelling
from dbloupe.model.catalog import Relation

READS_WITHHELD = "reads data that is withheld"
UNTRACED = "may read data that is withheld, and what it reads cannot be traced"
USE_THE_TOOLS = "list_objects and describe_tables show the catalogue."
LOOKS_AROUND = "looks at the catalogue, which tells of names and values that are withheld"


@dataclass(frozen=True, slots=True)
class Cover:
    """Column names are in their loosest spelling."""

    relation: Relation
    is_absent: bool = False
    # Completes "X is refused: it ...".
    refusal: str | None = None
    hidden: frozenset[str] = frozenset()
    masked: frozenset[str] = frozenset()
    # The partition that a row is in gives a protected value away.
    has_telling_partitions: bool = False
    # For a view, the tables under it that the rules bear on.
    beneath: tuple["Cover", ...] = ()

    @property
    def protected(self) -> frozenset[str]:
        return self.hidden | self.masked

    @property
    def is_open(self) -> bool:
        return not (self.is_absent or self.refusal or self.protected)

    @property
    def column_names(self) -> list[str]:
        return [loosest_spelling(column.name) for column in self.relation.columns]

    @property
    def is_untouched(self) -> bool:
        """Not even its plan has anything to give away."""
        return self.is_open and not self.beneath

    def with_all_beneath(self) -> Iterator["Cover"]:
        yield self
        for table in self.beneath:
            yield from table.with_all_beneath()

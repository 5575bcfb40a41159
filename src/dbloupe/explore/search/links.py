"""How tables connect: by declared keys, and by names where a key was never declared."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from dbloupe.model.catalog import TableDetail

Stems = Callable[[str], tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class Link:
    """`columns` of one table point to `target_columns` of another. Tables are given by their place in the catalogue."""

    table: int
    columns: tuple[str, ...]
    target: int
    target_columns: tuple[str, ...]
    declared: bool


class Links:
    def __init__(self, tables: Sequence[TableDetail], stems: Stems) -> None:
        self.leaving: list[list[Link]] = [[] for _ in tables]
        self.neighbours: list[set[int]] = [set() for _ in tables]
        for link in (*_declared(tables), *_implied(tables, stems)):
            self.leaving[link.table].append(link)
            if link.table != link.target:
                self.neighbours[link.table].add(link.target)
                self.neighbours[link.target].add(link.table)

    def among(self, tables: Sequence[int]) -> list[Link]:
        return [link for table in tables for link in self.leaving[table] if link.target in tables]

    def bridges(self, start: int, goals: set[int], merit: Callable[[int], float]) -> list[int]:
        """The one or two tables through which `start` best reaches one of `goals`; none if it needs none, or more."""
        near = self.neighbours[start]
        if not near.isdisjoint(goals):
            return []
        beside_goals = set().union(*(self.neighbours[goal] for goal in goals))
        routes = [[middle] for middle in near & beside_goals] or [
            [first, second] for first in near for second in self.neighbours[first] & beside_goals
        ]
        return max(sorted(routes), key=lambda route: sum(map(merit, route)), default=[])


def _declared(tables: Sequence[TableDetail]) -> Iterator[Link]:
    places = {each.table.name: place for place, each in enumerate(tables)}
    for place, each in enumerate(tables):
        for key in each.foreign_keys:
            if key.target in places:
                yield Link(place, key.columns, places[key.target], key.target_columns, declared=True)


def _implied(tables: Sequence[TableDetail], stems: Stems) -> Iterator[Link]:
    """As `customer_id` implies `customers.id` or `customers.customer_id`, if one table of its schema fits."""
    targets = defaultdict(list)
    for place, each in enumerate(tables):
        name = stems(each.table.name.name)
        for key in each.primary_key or [column.name for column in each.columns[:1]]:
            if len(each.primary_key) <= 1 and name:
                full = stems(key) if name[-1] in stems(key)[:-1] else (*name, *stems(key))
                targets[each.table.name.schema, full].append((place, key))
    for place, each in enumerate(tables):
        keyed = {column for key in each.foreign_keys for column in key.columns}
        for column in each.columns:
            fitting = targets.get((each.table.name.schema, stems(column.name)), ())
            if len(fitting) == 1 and fitting[0][0] != place and column.name not in keyed:
                yield Link(place, (column.name,), fitting[0][0], (fitting[0][1],), declared=False)

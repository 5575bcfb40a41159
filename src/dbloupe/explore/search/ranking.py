"""Ranking tables: what each word says of them, summed, and then the tables that join the best."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dbloupe.explore.search.index import Index
from dbloupe.explore.search.question import Word
from dbloupe.explore.search.spread import best, spread

# For a question that has every word of a table's or a column's name.
_WHOLE_TABLE_NAME, _WHOLE_COLUMN_NAME = 0.15, 0.1
_BRIDGED = 3
# Keeps the work on whole names from growing with the catalogue.
_LOOKED_AT_CLOSELY = 100

Spellings = Mapping[str, float]


@dataclass(slots=True)
class Evidence:
    """What speaks for each table."""

    # For each word of the question, the stems that may stand for it.
    words: Sequence[tuple[Word, Spellings]]
    # Scores that belong to no single word.
    overall: Mapping[int, float] = field(default_factory=dict)

    @property
    def stems(self) -> Spellings:
        meant: dict[str, float] = {}
        for word, spellings in self.words:
            meant |= {each: max(meant.get(each, 0), sureness * word.weight) for each, sureness in spellings.items()}
        return meant


def rank(index: Index, evidence: Evidence, limit: int) -> list[int]:
    scores: dict[int, float] = defaultdict(float)
    signs = [(word.weight, index.scores(tuple(spellings.items()))) for word, spellings in evidence.words]
    for weight, of_word in [*signs, (1, spread(index.links, evidence.overall))]:
        for place, score in of_word.items():
            scores[place] += weight * score
    meant = evidence.stems
    leading = {
        place: scores[place] + _whole_names(index, place, meant)
        for place in best(max(limit, _LOOKED_AT_CLOSELY), scores)
    }
    scores.update(leading)
    return _with_bridges(index, best(limit, leading), scores)[:limit]


def _whole_names(index: Index, place: int, meant: Spellings) -> float:
    def worth(stems: Sequence[str]) -> float:
        return sum(meant[each] * index.rarity(each) for each in stems) if all(map(meant.get, stems)) else 0

    table = index.tables[place]
    phrases = (stems for column in table.columns if len(stems := index.stems(column.name)) > 1)
    return _WHOLE_TABLE_NAME * worth(index.stems(table.table.name.name)) + _WHOLE_COLUMN_NAME * sum(map(worth, phrases))


def _with_bridges(index: Index, leading: Sequence[int], scores: Mapping[int, float]) -> list[int]:
    """The best few are of little use without the tables that join them, however those are named."""
    chosen: list[int] = []
    for order, place in enumerate(leading):
        if place not in chosen:
            goals = set(chosen) if order < _BRIDGED else set()
            chosen += [place, *index.links.bridges(place, goals, lambda each: scores.get(each, 0))]
    return chosen

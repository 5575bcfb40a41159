"""Ranking tables. A question is answered by tables that join, so each is also judged by the company it keeps."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nlargest

from dbloupe.explore.search.index import Index
from dbloupe.explore.search.question import Word

# A table's own matches count this much on top of the best ones within reach of it.
_OWN = 0.25
# What a match is still worth one join away, and how many joins it carries.
_PER_JOIN, _JOINS = 0.85, 2
# With this many neighbours, a table gets half of what they offer: being near everything says nothing.
_HUB = 30
# For a question that has every word of a table's or a column's name.
_WHOLE_TABLE_NAME, _WHOLE_COLUMN_NAME = 0.15, 0.1
_BRIDGED = 3
# These two keep the work for a common word from growing with the catalogue.
_SPREAD_FROM, _LOOKED_AT_CLOSELY = 300, 100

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
    signs = [(word.weight, index.matches(spellings)) for word, spellings in evidence.words]
    for weight, matches in [*signs, (1, evidence.overall)]:
        for place, score in _spread(index, matches).items():
            scores[place] += weight * (score + _OWN * matches.get(place, 0))
    meant = evidence.stems
    for place in nlargest(_LOOKED_AT_CLOSELY, scores, key=scores.__getitem__):
        scores[place] += _whole_names(index, place, meant)
    return _with_bridges(index, scores, limit)


def _spread(index: Index, matches: Mapping[int, float]) -> dict[int, float]:
    neighbours = index.links.neighbours
    reached, frontier = dict(matches), matches
    for _ in range(_JOINS):
        lifted = {}
        for place in nlargest(_SPREAD_FROM, frontier, key=frontier.__getitem__):
            offer = frontier[place] * _PER_JOIN
            for other in neighbours[place]:
                score = offer * _HUB / (_HUB + len(neighbours[other]))
                if score > reached.get(other, 0):
                    reached[other] = lifted[other] = score
        frontier = lifted
    return reached


def _whole_names(index: Index, place: int, meant: Spellings) -> float:
    def worth(stems: Sequence[str]) -> float:
        return sum(meant[each] * index.rarity(each) for each in stems) if all(map(meant.get, stems)) else 0

    table = index.tables[place]
    phrases = (stems for column in table.columns if len(stems := index.stems(column.name)) > 1)
    return _WHOLE_TABLE_NAME * worth(index.stems(table.table.name.name)) + _WHOLE_COLUMN_NAME * sum(map(worth, phrases))


def _with_bridges(index: Index, scores: Mapping[int, float], limit: int) -> list[int]:
    """The best few are of little use without the tables that join them, however those are named."""
    chosen: list[int] = []
    for order, place in enumerate(nlargest(limit, scores, key=scores.__getitem__)):
        if place not in chosen:
            goals = set(chosen) if order < _BRIDGED else set()
            chosen += [place, *index.links.bridges(place, goals, lambda each: scores.get(each, 0))]
    return chosen[:limit]

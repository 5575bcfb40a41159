"""Ranking tables. A question is answered by tables that join, so each is also judged by the company it keeps."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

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
        own = weight * (1 + _OWN)
        for place, score in matches.items():
            scores[place] += own * score
        for place, score in _lifted(index, matches).items():
            scores[place] += weight * (score - matches.get(place, 0))
    meant = evidence.stems
    leading = _best(max(limit, _LOOKED_AT_CLOSELY), scores)
    for place in leading:
        scores[place] += _whole_names(index, place, meant)
    return _with_bridges(index, sorted(leading, key=scores.__getitem__, reverse=True)[:limit], scores)[:limit]


def _lifted(index: Index, matches: Mapping[int, float]) -> dict[int, float]:
    """The tables that get more from a match nearby than from their own."""
    neighbours = index.links.neighbours
    reached: dict[int, float] = {}
    frontier = matches
    for _ in range(_JOINS):
        lifted = {}
        for place in _best(_SPREAD_FROM, frontier):
            offer = frontier[place] * _PER_JOIN
            for other in neighbours[place]:
                score = offer * _HUB / (_HUB + len(neighbours[other]))
                if score > (reached.get(other) or matches.get(other, 0)):
                    reached[other] = lifted[other] = score
        frontier = lifted
    return reached


def _whole_names(index: Index, place: int, meant: Spellings) -> float:
    def worth(stems: Sequence[str]) -> float:
        return sum(meant[each] * index.rarity(each) for each in stems) if all(map(meant.get, stems)) else 0

    table = index.tables[place]
    names = (index.stems(column.name) for column in table.columns)
    phrases = [stems for stems in names if len(stems) > 1 and stems[0] in meant]
    return _WHOLE_TABLE_NAME * worth(index.stems(table.table.name.name)) + _WHOLE_COLUMN_NAME * sum(map(worth, phrases))


def _with_bridges(index: Index, best: Sequence[int], scores: Mapping[int, float]) -> list[int]:
    """The best few are of little use without the tables that join them, however those are named."""
    chosen: list[int] = []
    for order, place in enumerate(best):
        if place not in chosen:
            goals = set(chosen) if order < _BRIDGED else set()
            chosen += [place, *index.links.bridges(place, goals, lambda each: scores.get(each, 0))]
    return chosen


def _best(count: int, scores: Mapping[int, float]) -> list[int]:
    return sorted(scores, key=scores.__getitem__, reverse=True)[:count]

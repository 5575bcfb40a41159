"""Which tables use which words, and how prominently."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache

from dbloupe.explore.search.links import Links
from dbloupe.explore.search.spread import spread
from dbloupe.explore.search.vocabulary import Vocabulary
from dbloupe.explore.search.words import split_words, stem
from dbloupe.model.catalog import TableDetail

# How much a word says about a table, by where it stands.
_IN_NAME, _IN_COLUMN, _IN_KEY, _IN_COMMENT, _IN_DETAIL, _IN_SCHEMA = 1.0, 0.7, 0.45, 0.6, 0.45, 0.3
# A word that is only a part of a name counts for less: its weight is divided by the name's words to this power.
_DILUTION = 0.2
# A comment may be a whole page; its start says what the thing is.
_COMMENT_CHARS = 1000
# The words that are in most tables cost the most to score, and are also asked for again and again.
_WORDS_REMEMBERED = 128


class Index:
    """Tables are given by their place in `tables`."""

    def __init__(self, tables: Sequence[TableDetail]) -> None:
        self.tables = tables
        # For each stem, one word that has it.
        self.words: dict[str, str] = {}
        self.stems, self._stems_of_part = cache(self._stems_of_name), cache(self._stems)
        self.links = Links(self.tables, self.stems)
        self.postings: dict[str, dict[int, float]] = defaultdict(dict)
        for place, table in enumerate(self.tables):
            for stems, weight in self._texts(table, place):
                for each in stems:
                    if (places := self.postings[each]).get(place, 0) < weight:
                        places[place] = weight
        self.vocabulary = Vocabulary(self.postings)
        self.scores = lru_cache(_WORDS_REMEMBERED)(self._scores)

    def rarity(self, stem: str) -> float:
        return math.log(1 + len(self.tables) / len(self.postings[stem]))

    def _matches(self, spellings: Mapping[str, float]) -> dict[int, float]:
        """How well each table matches one word. A rare look-alike counts for no more than the word itself would."""
        ceiling = min((self.rarity(each) for each, sureness in spellings.items() if sureness == 1), default=math.inf)
        scores: dict[int, float] = {}
        for each, sureness in spellings.items():
            worth = sureness * (self.rarity(each) if sureness == 1 else min(ceiling, self.rarity(each)))
            scores |= {
                place: score
                for place, weight in self.postings[each].items()
                if (score := worth * weight) > scores.get(place, 0)
            }
        return scores

    def _scores(self, spellings: tuple[tuple[str, float], ...]) -> Mapping[int, float]:
        return spread(self.links, self._matches(dict(spellings)))

    def _texts(self, detail: TableDetail, place: int) -> Iterable[tuple[tuple[str, ...], float]]:
        table = detail.table
        name = self.stems(table.name.name)
        yield name, _IN_NAME / max(1, len(name)) ** _DILUTION
        yield self.stems(table.name.schema or ""), _IN_SCHEMA
        yield self._stems((table.comment or "")[:_COMMENT_CHARS]), _IN_COMMENT
        # A key's name is mostly that of the table it points to, which is the better match.
        keys = {column for link in self.links.leaving[place] for column in link.columns}
        for column in detail.columns:
            stems = self.stems(column.name)
            yield stems, (_IN_KEY if column.name in keys else _IN_COLUMN) / max(1, len(stems)) ** _DILUTION
            if column.comment or column.enum_values:
                yield self._stems(" ".join((column.comment or "", *column.enum_values))[:_COMMENT_CHARS]), _IN_DETAIL

    def _stems_of_name(self, name: str) -> tuple[str, ...]:
        """Names differ far more often than their parts do."""
        return sum(map(self._stems_of_part, name.split("_")), ())

    def _stems(self, text: str) -> tuple[str, ...]:
        words = split_words(text)
        stems = tuple(map(stem, words))
        self.words.update(zip(stems, words, strict=True))
        return stems

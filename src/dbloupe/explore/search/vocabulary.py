"""The ways in which a catalogue may spell a word: whole, shortened, run together or slightly wrong."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice, takewhile

from dbloupe.explore.search.question import Word
from dbloupe.explore.search.words import stem

# How surely each kind of likeness means the same word.
_JOINED, _PART, _SHORTENED, _MISSPELT = 0.9, 0.6, 0.6, 0.6
_SHORTEST_PART, _SHORTEST_CLIPPING = 4, 3
_MOST_OF_A_KIND = 40
# As in qty, dept and mgmt: a start, and then consonants only.
_CONTRACTION = re.compile(r"[a-z][aeiou]?[^\W\daeiou]{2,4}")


class Vocabulary:
    def __init__(self, stems: Collection[str]) -> None:
        self._stems = stems
        self._forwards = sorted(stems)
        self._backwards = sorted(each[::-1] for each in stems)
        self._contractions = defaultdict(list)
        for each in filter(_CONTRACTION.fullmatch, stems):
            self._contractions[each[0]].append(each)

    def spellings(self, word: Word, before: Word | None) -> dict[str, float]:
        """The stems that may stand for `word`, each with how surely it does."""
        found = dict.fromkeys(self._shortened(word.text), _SHORTENED) | dict.fromkeys(self._holding(word.stem), _PART)
        if word.stem not in self._stems:
            found |= dict.fromkeys(self._halves(word.text), _PART) | dict.fromkeys(self._near(word.stem), _MISSPELT)
        joined = [word.text + word.next, *([before.text + word.text] if before and before.next == word.text else [])]
        exact = {stem(each): _JOINED for each in joined} | {word.stem: 1.0}
        return found | {each: sureness for each, sureness in exact.items() if each in self._stems}

    def _shortened(self, word: str) -> Iterator[str]:
        yield from (word[:end] for end in range(_SHORTEST_CLIPPING, len(word)) if word[:end] in self._stems)
        for contraction in self._contractions.get(word[0], ()):
            letters = iter(word)
            if len(word) > len(contraction) + 1 and all(letter in letters for letter in contraction):
                yield contraction

    def _holding(self, part: str) -> Iterator[str]:
        if len(part) >= _SHORTEST_PART:
            yield from islice(_starting(part, self._forwards), _MOST_OF_A_KIND)
            yield from (each[::-1] for each in islice(_starting(part[::-1], self._backwards), _MOST_OF_A_KIND))

    def _halves(self, word: str) -> Iterator[str]:
        for cut in range(_SHORTEST_CLIPPING, len(word) - _SHORTEST_CLIPPING + 1):
            if word[:cut] in self._stems and (second := stem(word[cut:])) in self._stems:
                yield from (word[:cut], second)

    def _near(self, word: str) -> list[str]:
        if len(word) <= _SHORTEST_PART:
            return []
        return get_close_matches(word, list(islice(_starting(word[:2], self._forwards), 500)), n=2, cutoff=0.82)


def _starting(start: str, ordered: Sequence[str]) -> Iterator[str]:
    rest = map(ordered.__getitem__, range(bisect_left(ordered, start), len(ordered)))
    return takewhile(lambda each: each.startswith(start), rest)

"""Whether a stored value is the one that someone means."""

import re
from difflib import SequenceMatcher
from enum import IntEnum

from dbloupe.explore.search.words import without_accents

_WORD = re.compile(r"[^\W_]+")
_LONGEST_ABBREVIATION = 6
_SHORTEST_MISSPELT, _LEAST_RATIO = 5, 0.84
# D1 allows a LIKE pattern 50 bytes.
_PATTERN_BYTES = 44


class Match(IntEnum):
    # But for case, accents, spaces and punctuation.
    SAME = 0
    ABBREVIATION = 1
    CONTAINS = 2
    SIMILAR = 3


class Wanted:
    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self._folded = _fold(self.text)
        self._words = _WORD.findall(self._folded)
        self._letters = "".join(self._words) or self._folded

    def match(self, stored: str) -> Match | None:
        folded = _fold(stored)
        if len(folded) > 20 * len(self._folded) + 100:
            return Match.CONTAINS if self._folded in folded else None
        words = _WORD.findall(folded)
        letters = "".join(words) or folded.strip()
        if letters == self._letters:
            return Match.SAME
        if _abbreviates(stored, letters, self._words) or _abbreviates(self.text, self._letters, words):
            return Match.ABBREVIATION
        if self._folded in folded or (self._words[1:] and " ".join(self._words) in " ".join(words)):
            return Match.CONTAINS
        return Match.SIMILAR if _nearly(self._letters, letters) else None

    @property
    def plain_pattern(self) -> str:
        """For LIKE, on lower-case ASCII text. Punctuation becomes a wildcard, so nothing needs an escape."""
        return _pattern(self._words)

    @property
    def loose_pattern(self) -> str:
        """For LIKE on any text: only the characters that have neither case nor accents."""
        return _pattern(re.findall(r"\S+", "".join(each if _has_one_form(each) else " " for each in self.text)))


def _fold(text: str) -> str:
    return without_accents(text).casefold()


def _has_one_form(character: str) -> bool:
    return character.isalnum() and character.lower() == character.upper() == without_accents(character)


def _pattern(parts: list[str]) -> str:
    return "%" + "%".join(parts).encode()[:_PATTERN_BYTES].decode(errors="ignore") + "%"


def _abbreviates(written: str, letters: str, words: list[str]) -> bool:
    """As US and USA do United States, or United States of America: one letter may be extra or missing."""
    if not (written.isupper() and 1 < len(letters) <= _LONGEST_ABBREVIATION and 1 < len(words) <= 8):
        return False
    initials = "".join(word[0] for word in words if len(word) > 2 and word not in {"the", "and"})
    shorter, longer = sorted((letters, initials), key=len)
    return len(shorter) > 1 and longer.startswith(shorter) and len(longer) - len(shorter) <= 1


def _nearly(wanted: str, stored: str) -> bool:
    if len(wanted) < _SHORTEST_MISSPELT or abs(len(wanted) - len(stored)) > 2 or not wanted.isalpha():
        return False
    matcher = SequenceMatcher(None, stored, wanted)
    return matcher.quick_ratio() >= _LEAST_RATIO and matcher.ratio() >= _LEAST_RATIO

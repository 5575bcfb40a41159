"""Names and prose as words that can be compared: split, folded and stemmed."""

import re
import unicodedata
from functools import cache, lru_cache

# Scripts that put no spaces between words, or glue endings to them. They are matched by pairs of characters.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_STEMMERS = {"LATIN": "english", "CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic"}
# Over a text's character classes: HTTPServer is two words, and IDs is one.
_WORD = re.compile(r"A+(?=Aa{2})|A+a*|a+|u+|9+")
# Unicode does not take these apart into a letter and a mark.
_STROKED = str.maketrans("ØøŁłĐđĦħı", "OoLlDdHhi")
# The plurals that no stemmer undoes.
_SINGULARS = {
    "people": "person",
    "children": "child",
    "men": "man",
    "women": "woman",
    "indices": "index",
    "criteria": "criterion",
    "analyses": "analysis",
    "diagnoses": "diagnosis",
}


def split_words(text: str) -> list[str]:
    """Without case or accents."""
    text, found = without_accents(text), []
    for match in _WORD.finditer("".join(map(_class_of, text))):
        word = text[match.start() : match.end()].casefold()
        found += _pairs(word) if match[0][0] == "u" else [word]
    return found


def without_accents(text: str) -> str:
    if text.isascii():
        return text
    unmarked = (each for each in unicodedata.normalize("NFKD", text) if unicodedata.category(each)[0] != "M")
    return unicodedata.normalize("NFC", "".join(unmarked)).translate(_STROKED)


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    # It loads some thirty languages, which a server's start should not wait for.
    import snowballstemmer

    language = _STEMMERS.get(_script_of(word[0]))
    # A stemmer keeps state, so threads cannot share one.
    return str(snowballstemmer.stemmer(language).stemWord(_SINGULARS.get(word, word))) or word if language else word


def _pairs(run: str) -> list[str]:
    """A Chinese character is also a word by itself."""
    alone = [each for each in run if len(run) == 1 or _script_of(each) == "CJK"]
    return [*alone, *(run[start : start + 2] for start in range(len(run) - 1))]


@cache
def _class_of(character: str) -> str:
    if not character.isalpha():
        return "9" if character.isdigit() else " "
    return "u" if _script_of(character) in _UNSPACED else "A" if character.isupper() else "a"


def _script_of(character: str) -> str:
    return re.split("[ -]", unicodedata.name(character, ""))[0]

"""The words of a question that may name something in a database."""

import re
from dataclasses import dataclass

from dbloupe.explore.search.words import split_words, stem

MAX_WORDS = 64

_GRAMMAR = split_words("""
    a about above after all also am among an and any are as at be been before being below between both but by can could
    did do does each either ever every for from had has have having he her here him his how i if in into is it its me my
    neither no nor not of on only or our out over please s she should so some such t than that the their them then there
    these they this those to under us was we were what when where whether which while who whom whose why will with
    within without would you your
""")
# They say what to do with rows, as SQL's keywords do. Each may still be a name, so none is dropped.
_OPERATIONS = split_words("""
    alphabetical ascending average biggest column common count descending different display distinct fewer fewest find
    get give greater greatest highest largest least less list lowest many maximum mean minimum more most much number one
    return row show smallest sort sum table tell three top total two unique
""")
_OPERATION_WEIGHT = 0.3
# What stands in quotes is more often a stored value than a name.
_QUOTED = re.compile(r"""(?<!\w)(['"“‘].+?['"”’])(?!\w)""")
_QUOTED_WEIGHT = 0.4


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    stem: str
    weight: float
    # The word that follows it, since a name may have run the two together.
    next: str


def words_of(question: str) -> list[Word]:
    weighed = [
        (word, _QUOTED_WEIGHT if place % 2 else 1.0)
        for place, part in enumerate(_QUOTED.split(question))
        for word in split_words(part)
    ]
    following = [*(word for word, _ in weighed[1:]), ""]
    operations = set(map(stem, _OPERATIONS))
    words = [
        Word(word, stem(word), weight * (_OPERATION_WEIGHT if stem(word) in operations else 1), after)
        for (word, weight), after in zip(weighed, following, strict=False)
    ]
    return ([word for word in words if word.text not in _GRAMMAR] or words)[:MAX_WORDS]

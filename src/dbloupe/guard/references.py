"""The tables that a statement names, as far as its tokens tell. For advice and records: no rule rests on it."""

from collections.abc import Iterator
from dataclasses import dataclass

from dbloupe.engines import Dialect
from dbloupe.guard.lexer import name_of
from dbloupe.guard.places import MODIFIERS, table_places
from dbloupe.guard.tokens import Tokens

_NO_NAMES = MODIFIERS | {"SELECT", "WITH", "VALUES", "FROM", "INTO", "TABLE"}


@dataclass(frozen=True, slots=True)
class Reference:
    # As it was written, with its schema and quotes.
    text: str
    name: str
    alias: str | None
    # The keyword or symbol before it.
    leader: str


def references(tokens: Tokens, dialect: Dialect) -> Iterator[Reference]:
    own_queries = {
        token.text.casefold() for index, token in enumerate(tokens.all) if tokens.keys(index + 1, 2) == "AS ("
    }
    for last in sorted(table_places(tokens)):
        first = last
        while tokens[first - 1].key == ".":
            first -= 2
        text = "".join(each.text for each in tokens.all[first : last + 1])
        is_call = tokens[last + 1].key == "(" and tokens[first - 1].key != "INTO"
        is_name = tokens[last].is_name and text.upper() not in _NO_NAMES and tokens[last + 1].key != "."
        if is_name and not is_call and text.casefold() not in own_queries:
            alias = tokens[tokens.skip(last + 1, "AS")]
            has_alias = alias.is_name and alias.key not in dialect.reserved_words
            lexicon = dialect.lexicon
            own_alias = name_of(alias, lexicon) if has_alias else None
            yield Reference(text, name_of(tokens[last], lexicon), own_alias, tokens[first - 1].key)

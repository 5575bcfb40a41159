"""The tables that a statement names, as far as its tokens tell. This is for advice; no access rule rests on it."""

from collections.abc import Iterator
from dataclasses import dataclass

from dbloupe.engines import Dialect
from dbloupe.guard.lexer import name_of
from dbloupe.guard.tokens import Tokens

_BEFORE_A_TABLE = frozenset({"FROM", "JOIN", "INTO", "UPDATE", "TABLE"})
_AFTER_FROM = frozenset({"SELECT", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "WINDOW", "SET", "VALUES"})
_NOT_A_FROM_CLAUSE = frozenset({"EXTRACT", "SUBSTRING", "TRIM", "OVERLAY", "POSITION"})


@dataclass(frozen=True, slots=True)
class Reference:
    # As it was written, with its schema and quotes.
    text: str
    name: str
    alias: str | None


def references(tokens: Tokens, dialect: Dialect) -> Iterator[Reference]:
    own_queries = {
        token.text.casefold() for index, token in enumerate(tokens.all) if tokens.keys(index + 1, 2) == "AS ("
    }
    # By the opening bracket of each level.
    in_from: dict[int | None, bool] = {}
    for index, token in enumerate(tokens.all):
        level = tokens.enclosing.get(index)
        if tokens[index - 1].key == "DISTINCT" or (level and tokens[level - 1].key in _NOT_A_FROM_CLAUSE):
            continue
        if token.key == "FROM" or token.key in _AFTER_FROM:
            in_from[level] = token.key == "FROM"
        if token.key not in _BEFORE_A_TABLE and not (token.key == "," and in_from.get(level)):
            continue
        last = index + 1
        while tokens[last + 1].key == ".":
            last += 2
        text = "".join(each.text for each in tokens.all[index + 1 : last + 1])
        is_call = tokens[last + 1].key == "(" and token.key != "INTO"
        if (
            tokens[last].is_name
            and tokens[last].key != "LATERAL"
            and not is_call
            and text.casefold() not in own_queries
        ):
            alias = tokens[tokens.skip(last + 1, "AS")]
            has_alias = alias.is_name and alias.key not in dialect.reserved_words
            lexicon = dialect.lexicon
            yield Reference(text, name_of(tokens[last], lexicon), name_of(alias, lexicon) if has_alias else None)

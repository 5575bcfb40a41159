"""The names in a statement, and the tables that they mean."""

from collections.abc import Iterable, Iterator

from dbloupe.engines import Dialect
from dbloupe.guard.effects import loosest_spelling
from dbloupe.guard.lexer import name_of, tokenize
from dbloupe.guard.tokens import Tokens
from dbloupe.model.catalog import Relation
from dbloupe.model.statement import Mention


class Names:
    """A statement's tokens that could be names, by index. Whether a word is reserved is left to the engine."""

    def __init__(self, tokens: Tokens, dialect: Dialect) -> None:
        self.tokens = tokens
        self.dialect = dialect
        self.stored = {
            index: name_of(token, dialect.lexicon)
            for index, token in enumerate(tokens.all)
            if token.is_name or (token.kind == "string" and dialect.strings_name_tables)
        }
        self.loose = {index: loosest_spelling(name) for index, name in self.stored.items()}

    @classmethod
    def of(cls, sql: str, dialect: Dialect) -> "Names":
        return cls(Tokens(tokenize(sql, dialect.lexicon)), dialect)

    def mention(self, index: int) -> Mention:
        qualifier = self.stored.get(index - 2, "") if self.tokens[index - 1].key == "." else None
        return Mention(self.stored[index], qualifier)

    def possible_tables(self) -> Iterator[int]:
        """A name before a dot is a schema, or a table that the statement also names elsewhere."""
        return (index for index in self.stored if self.tokens[index + 1].key != ".")

    def path(self, first: int, last: int) -> list[str]:
        return [self.stored.get(index, "") for index in range(first, last + 1, 2)]


def meant_by(path: list[str], relations: Iterable[Relation]) -> list[Relation]:
    """Those that a dotted name leads to: in its exact spelling if any, or else in another letter case."""
    candidates = list(relations)
    for spell in str, loosest_spelling:
        wanted = list(map(spell, path))
        if found := [each for each in candidates if any(list(map(spell, way)) == wanted for way in _ways_to(each))]:
            return found
    return []


def _ways_to(relation: Relation) -> Iterator[tuple[str, ...]]:
    name = relation.name
    if name.bare:
        yield (name.name,)
    for path in relation.paths or [(name.schema or "",)]:
        yield from ((*path[start:], name.name) for start in range(len(path)))

"""Keeping a statement inside one schema, by its tokens alone, so that it holds for dialects that no parser knows.

The session sees to bare names. Here, every name that could lead elsewhere is made to lead nowhere.
"""

import re

from dbloupe.engines import Catalog, Dialect
from dbloupe.guard.effects import loosest_spelling
from dbloupe.guard.lexer import Token
from dbloupe.guard.places import table_places
from dbloupe.guard.protection.edits import Edits
from dbloupe.guard.protection.names import Names


def confine(names: Names, own: str, catalog: Catalog) -> Edits:
    tokens, edits, places = names.tokens, Edits(names, role="elsewhere"), table_places(names.tokens)
    qualifiers = {index for index in names.stored if tokens[index + 1].key == "." and not _is_open(names, index, own)}
    bare = {index for index in names.stored if tokens[index - 1].key != "."}
    # Before a table or a function stands a schema. Before a column it may be an alias, unless a schema has that name.
    schemas = {index for index in qualifiers if index in places or tokens[index + 3].key == "("}
    existing = set(map(loosest_spelling, catalog.schemas())) if qualifiers else set()
    suspects = {index for index in qualifiers if names.loose[index] in existing}
    # Renamed wherever it stands, an alias goes on working.
    renamed = {names.stored[index] for index in suspects}
    public = set(catalog.public_names({names.stored[index] for index in bare}))
    named_queries = {names.stored[index] for index in bare if "(" in {tokens[index + 1].key, tokens[index + 2].key}}
    closed = (renamed | public) - {own}
    # The session keeps these in the caller's schema. Each holds on to its name, and takes the new one as an alias.
    table_names = closed - public - named_queries
    tables = {index for index in places.intersection(names.possible_tables()) if names.stored[index] in table_names}
    for index in schemas | suspects | {index for index in bare - tables if names.stored[index] in closed}:
        edits.make_absent(index)
    for index in tables:
        if not _begins_an_alias(tokens[index + 1], names.dialect):
            edits.alias_as_absent(index)
    return edits


def _begins_an_alias(token: Token, dialect: Dialect) -> bool:
    return token.key == "AS" or (token.is_name and token.key not in dialect.reserved_words)


def _is_open(names: Names, index: int, own: str) -> bool:
    schema, dialect = names.stored[index], names.dialect
    whole = f"{schema}.{names.stored.get(index + 2, '')}".lower()
    # In quotes and another letter case, it would be another schema.
    return schema == own or (dialect.lexicon.fold(schema) == schema and bool(re.fullmatch(dialect.shared_names, whole)))

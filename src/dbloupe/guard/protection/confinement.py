"""Keeping a statement inside some schemas, by its tokens alone, so that it holds for dialects that no parser knows.

The session sees to bare names. Here, every name that could lead elsewhere is made to lead nowhere.
"""

import re
from collections.abc import Callable, Mapping

from dbloupe.engines import Catalog, Dialect
from dbloupe.guard.effects import loosest_spelling
from dbloupe.guard.lexer import Token
from dbloupe.guard.places import table_places
from dbloupe.guard.protection.edits import Edits
from dbloupe.guard.protection.names import Names
from dbloupe.model.errors import ErrorKind, LoupeError


class SchemaDeniedError(LoupeError):
    def __init__(self, schema: str) -> None:
        super().__init__(ErrorKind.PERMISSION, f"the schema {schema} is closed to this caller")
        self.schema = schema


def confine(names: Names, allows: Callable[[str], bool], catalog: Catalog, *, says_so: bool = False) -> Edits:
    """With `says_so`, a closed schema is no secret, and a table that is plainly in one is refused as such."""
    tokens, places = names.tokens, table_places(names.tokens)
    edits = Edits(names, role="filtered" if says_so else "elsewhere")
    dotted = (index for index in names.stored if tokens[index + 1].key == ".")
    qualifiers = {index for index in dotted if not _is_open(names, index, allows)}
    bare = {index for index in names.stored if tokens[index - 1].key != "."}
    # Before a table or a function stands a schema. Before a column it may be an alias, unless a schema has that name.
    schemas = {index for index in qualifiers if index in places or tokens[index + 3].key == "("}
    existing = set(map(loosest_spelling, catalog.schemas())) if qualifiers else set()
    suspects = {index for index in qualifiers if names.loose[index] in existing}
    # Renamed wherever it stands, an alias goes on working.
    renamed = {names.stored[index] for index in suspects}
    homes = catalog.homes({names.stored[index] for index in bare})
    elsewhere = {name: schema for name, schema in homes if not allows(schema)}
    if says_so:
        _refuse_plain_cases(names, schemas, {index for index in bare if index in places}, elsewhere)
    named_queries = {names.stored[index] for index in bare if "(" in {tokens[index + 1].key, tokens[index + 2].key}}
    closed = renamed | elsewhere.keys()
    # The session keeps these in the caller's schema. Each holds on to its name, and takes the new one as an alias.
    table_names = closed - elsewhere.keys() - named_queries
    tables = {index for index in places.intersection(names.possible_tables()) if names.stored[index] in table_names}
    for index in schemas | suspects | {index for index in bare - tables if names.stored[index] in closed}:
        edits.make_absent(index)
    for index in tables:
        if not _begins_an_alias(tokens[index + 1], names.dialect):
            edits.alias_as_absent(index)
    return edits


def _refuse_plain_cases(names: Names, schemas: set[int], tables: set[int], elsewhere: Mapping[str, str]) -> None:
    for index in sorted(schemas | tables):
        if index in schemas or names.stored[index] in elsewhere:
            raise SchemaDeniedError(names.stored[index] if index in schemas else elsewhere[names.stored[index]])


def _begins_an_alias(token: Token, dialect: Dialect) -> bool:
    return token.key == "AS" or (token.is_name and token.key not in dialect.reserved_words)


def _is_open(names: Names, index: int, allows: Callable[[str], bool]) -> bool:
    schema, dialect = names.stored[index], names.dialect
    whole = f"{schema}.{names.stored.get(index + 2, '')}".lower()
    # In quotes and another letter case, it would be another schema.
    return allows(schema) or (
        dialect.lexicon.fold(schema) == schema and bool(re.fullmatch(dialect.shared_names, whole))
    )

"""In which databases the names of a statement are to be looked for."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from dbloupe.engines.mysql.catalog_sql import SYSTEM_SCHEMAS
from dbloupe.engines.mysql.dialect import DIALECT
from dbloupe.model.statement import Mention

Fetch = Callable[..., list[Any]]

_LONGEST_NAME = 64
_SCHEMAS = "SELECT schema_name FROM information_schema.schemata WHERE schema_name IN (?)"


def by_database(fetch: Fetch, default: str | None, mentions: Iterable[Mention]) -> dict[str, list[Mention]]:
    """Most names before a dot are tables and aliases. Whether case matters depends on the server's file system."""
    grouped = defaultdict(list)
    for mention in mentions:
        if can_be_stored(mention.name):
            grouped[mention.qualifier or default].append(mention)
            # To MariaDB, FROM .orders names a table of the default database.
            if mention.qualifier and mention.qualifier.upper() in DIALECT.reserved_words:
                grouped[default].append(mention)
    others = [name for name in grouped if name and name != default and can_be_stored(name)]
    # MySQL finds information_schema in any letter case, and lists it in only one.
    existing = SYSTEM_SCHEMAS.union(name.lower() for (name,) in (fetch(_SCHEMAS, others) if others else ()))
    known = [name for name in others if name.lower() in existing] + ([default] if default else [])
    return {name: grouped[name] for name in known}


def can_be_stored(name: str) -> bool:
    """The catalogue has no characters of four bytes, and comparing a name with one is an error."""
    return 0 < len(name) <= _LONGEST_NAME and max(name) <= "\uffff"

"""Whether a write can be rolled back, which depends on each table's storage engine."""

from collections.abc import Collection, Iterator

from dbloupe.engines.mysql.catalog_sql import OF_TABLES
from dbloupe.engines.mysql.dialect import DIALECT
from dbloupe.engines.mysql.mentions import Fetch, by_database
from dbloupe.engines.mysql.server import Server
from dbloupe.model.statement import Mention

_TRANSACTIONAL = "SELECT engine FROM information_schema.engines WHERE transactions = 'YES'"
_TABLES = f"SELECT table_name, table_type, engine FROM information_schema.tables WHERE {OF_TABLES}"
_CODE = f"""
SELECT view_definition FROM information_schema.views WHERE {OF_TABLES}
UNION ALL
SELECT action_statement FROM information_schema.triggers WHERE event_object_schema = ? AND event_object_table IN (?)
"""


def all_roll_back(fetch: Fetch, server: Server, targets: Collection[Mention]) -> bool:
    """Every table that their views and triggers name counts too."""
    transactional = {engine for (engine,) in fetch(_TRANSACTIONAL)}
    seen, pending = set(targets), set(targets)
    while pending:
        named: set[Mention] = set()
        for schema, within in by_database(fetch, server.database, pending).items():
            tables = fetch(_TABLES, schema, [mention.name for mention in within]) if within else []
            if any(kind not in {"VIEW", "SEQUENCE"} and engine not in transactional for _, kind, engine in tables):
                return False
            names = [name for name, _, _ in tables]
            for (text,) in fetch(_CODE, schema, names, schema, names) if names else ():
                named.update(_names_in(text or "", schema))
        pending = named - seen
        seen |= named
    return True


def _names_in(sql: str, schema: str) -> Iterator[Mention]:
    previous = qualifier = schema
    for token in DIALECT.lexicon.pattern.finditer(sql):
        if token.lastgroup in {"word", "quoted_name"}:
            previous = token[0] if token.lastgroup == "word" else DIALECT.lexicon.unquote(token[0])
            yield Mention(previous, qualifier)
        qualifier = previous if token[0] == "." else schema

"""Which views, routines and loadable functions a statement may run.

A read-only session stops their writes to tables, but lets them take locks, write files and change server settings.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache

from dbloupe.engines.contract import Session
from dbloupe.engines.dialect import words
from dbloupe.engines.mysql.bodies import UNREADABLE, inspect
from dbloupe.engines.mysql.dialect import DIALECT
from dbloupe.engines.mysql.mentions import by_database, can_be_stored
from dbloupe.engines.mysql.server import Server
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Mention, StoredCode

_HARMLESS_LOADABLE = words("fnv_64 fnv1a_64 murmur_hash levenshtein metaphon mask_inner mask_outer mask_pan mask_ssn")

# Each names its database with `=`, which is what keeps MariaDB from opening every other one.
_VIEWS = """
SELECT table_name, view_definition FROM information_schema.views WHERE table_schema = ? AND table_name IN (?)
"""
_ROUTINES = """
SELECT routine_type, routine_name, routine_body FROM information_schema.routines
WHERE routine_schema = ? AND routine_name IN (?)
"""
_LOADABLE = ("SELECT udf_name FROM performance_schema.user_defined_functions", "SELECT name FROM mysql.func")


class StoredCodeFinder:
    """Asks afresh for each statement, so that a view or function made a moment ago is seen."""

    def __init__(self, session: Session, server: Server) -> None:
        self._fetch = session.fetch
        self._database = server.database
        self._loadable_query = cache(self._find_loadable_query)

    def behind(self, mentions: Collection[Mention]) -> Iterator[StoredCode]:
        mentions = [mention for mention in mentions if can_be_stored(mention.name)]
        calls = [mention for mention in mentions if mention.arguments is not None]
        yield from self._not_stored(calls)
        # On MariaDB, what stands before a function's name may also be a package.
        packages = {call.qualifier for call in calls if call.qualifier and can_be_stored(call.qualifier)}
        for schema, within in by_database(self._fetch, self._database, mentions).items():
            names = {mention.name for mention in within}
            routines = {mention.name for mention in within if mention.arguments is not None} | packages
            for name, text in self._fetch(_VIEWS, schema, list(names)) if names else ():
                yield replace(inspect(schema, name, text or ""), is_view=True)
            for kind, name, language in self._fetch(_ROUTINES, schema, list(routines)) if routines else ():
                yield self._routine(schema, kind, name) if language == "SQL" else StoredCode(name, UNREADABLE)

    def _not_stored(self, calls: Collection[Mention]) -> Iterator[StoredCode]:
        if any(call.name.lower() == "last_insert_id" and call.arguments and not call.qualifier for call in calls):
            yield StoredCode("LAST_INSERT_ID with an argument", "sets a value that later calls would see")
        if calls and (query := self._loadable_query()):
            loadable = {name.lower() for (name,) in self._fetch(query)} - _HARMLESS_LOADABLE
            for name in loadable & {call.name.lower() for call in calls}:
                yield StoredCode(name, "is a loadable function, which may act beyond the read-only session")

    def _routine(self, schema: str, kind: str, name: str) -> StoredCode:
        """information_schema has the text too, but without the escapes that tell where its strings end."""
        [(_, sql_mode, text, *_)] = self._fetch(f"SHOW CREATE {kind} {DIALECT.quote(schema)}.{DIALECT.quote(name)}")
        return inspect(schema, name, text + ";" if text else "", sql_mode.split(","))

    def _find_loadable_query(self) -> str | None:
        """None for an account that may read neither list."""
        for query in _LOADABLE:
            try:
                self._fetch(query)
            except LoupeError as error:
                if error.kind not in {ErrorKind.PERMISSION, ErrorKind.UNKNOWN_TABLE}:
                    raise
            else:
                return query
        return None

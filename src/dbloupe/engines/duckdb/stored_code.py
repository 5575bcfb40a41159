"""The views and macros that a name may stand for. DuckDB pastes their text into the query that names them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from dbloupe.engines.contract import Session
from dbloupe.engines.dialect import ascii_lower
from dbloupe.engines.duckdb.dialect import FILE_READERS, UNICODE_SPACES
from dbloupe.model.statement import Mention, StoredCode

_DEFINITIONS = """
    SELECT true, view_name, sql FROM system.main.duckdb_views() WHERE NOT internal
    UNION ALL
    SELECT false, function_name, macro_definition FROM system.main.duckdb_functions() WHERE NOT internal
"""
_READS_A_FILE = re.compile(rf"\b(?:{FILE_READERS})\(", re.IGNORECASE)


class Definitions:
    """Names are matched in every schema."""

    def __init__(self, session: Session) -> None:
        self._views: dict[str, list[StoredCode]] = defaultdict(list)
        self._macros: dict[str, list[StoredCode]] = defaultdict(list)
        for is_view, name, body in session.fetch(_DEFINITIONS):
            # Views of other files are common, and so are columns named like them. The lock tells the two apart.
            if is_view and _READS_A_FILE.search(body):
                continue
            # The guard reads a Unicode space as a space, where DuckDB may take it for part of the name.
            for spelling in {name, *re.split(f"[{UNICODE_SPACES}]", name)}:
                (self._views if is_view else self._macros)[ascii_lower(spelling)].append(StoredCode(name, body=body))

    def behind(self, mentions: Collection[Mention]) -> Iterator[StoredCode]:
        for mention in mentions:
            yield from (self._views if mention.arguments is None else self._macros).get(ascii_lower(mention.name), ())

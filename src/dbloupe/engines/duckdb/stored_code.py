"""The views and macros that a name may stand for. DuckDB pastes their text into the query that names them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from dbloupe.engines.contract import Session
from dbloupe.engines.dialect import ascii_lower, words
from dbloupe.engines.duckdb.dialect import FILE_READERS, UNICODE_SPACES
from dbloupe.model.statement import Mention, StoredCode

# Of DuckDB's own, those that may look at the catalogue or at a table that they are told the name of.
_DEFINITIONS = r"""
    SELECT true, false, view_name, sql FROM system.main.duckdb_views() WHERE NOT internal
    UNION ALL
    SELECT false, internal, function_name, macro_definition FROM system.main.duckdb_functions()
    WHERE NOT internal OR function_type IN ('table', 'table_macro')
       OR regexp_matches(macro_definition, '(?i)\bFROM\b') OR function_name IN ('currval', 'index_key', 'stats')
"""
# All that they yield comes from their arguments.
_GENERATORS = words("generate_series json_each json_tree range repeat repeat_row unnest pg_timezone_names glob")
_READS_A_FILE = re.compile(rf"\b(?:{FILE_READERS})\(", re.IGNORECASE)


class Definitions:
    """Names are matched in every schema."""

    def __init__(self, session: Session) -> None:
        self._views: dict[str, list[StoredCode]] = defaultdict(list)
        self._functions: dict[str, list[StoredCode]] = defaultdict(list)
        for is_view, is_built_in, name, body in session.fetch(_DEFINITIONS):
            if is_built_in:
                self._functions[name].append(StoredCode(name, looks_around=name not in _GENERATORS))
            # Views of other files are common, and so are columns named like them. The lock tells the two apart.
            elif not (is_view and _READS_A_FILE.search(body)):
                # The guard reads a Unicode space as a space, where DuckDB may take it for part of the name.
                for spelling in {name, *re.split(f"[{UNICODE_SPACES}]", name)}:
                    found = (self._views if is_view else self._functions)[ascii_lower(spelling)]
                    found.append(StoredCode(name, body=body, is_view=is_view))

    def behind(self, mentions: Collection[Mention]) -> Iterator[StoredCode]:
        for mention in mentions:
            name = ascii_lower(mention.name)
            # With one argument, histogram is the aggregate and not the table macro.
            is_aggregate = (name, mention.arguments) == ("histogram", 1)
            found = (self._views if mention.arguments is None else self._functions).get(name, ())
            yield from (code for code in found if not (is_aggregate and code.looks_around))

"""Running a statement so that its values arrive exact, and only as fast as they are taken.

The statement is the inner query of one that only casts and cuts, and names columns by position.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import duckdb

from dbloupe.engines.duckdb.statements import as_read
from dbloupe.engines.duckdb.values import Reading, reading_for, type_name
from dbloupe.model.results import Cursor
from dbloupe.model.statement import Statement

_MAY_SORT = re.compile(r"\border\b", re.IGNORECASE)


def run(
    connection: duckdb.DuckDBPyConnection, statement: Statement, enough_rows: int | None, enough_chars: int | None
) -> Cursor:
    sql, values = statement.render(lambda slot: f"${slot + 1}"), list(statement.values)
    relation = connection.sql(as_read(connection, sql, enough_rows), params=values)
    types = [str(each) for each in relation.types]
    readings = [reading_for(f"#{place}", each, enough_chars) for place, each in enumerate(types, 1)]
    exact = relation.project(", ".join(each.expression for each in readings))
    # Under a limit a sort keeps only the first rows in memory. Any other query streams, and a limit makes it buffer.
    if enough_rows and _MAY_SORT.search(sql):
        exact = exact.limit(enough_rows)
    rows: Iterable[Sequence[object]]
    if relation.type == "MATERIALIZED_RELATION":
        rows = exact.fetchall()
    else:
        # A relation's own methods all fetch the whole result first.
        rows = iter(connection.execute(exact.sql_query(), values).fetchone, None)
    return Cursor(relation.columns, [type_name(each) for each in types], _converted(rows, readings))


def _converted(rows: Iterable[Sequence[object]], readings: Sequence[Reading]) -> Iterator[Sequence[object]]:
    converters = [(place, each.convert) for place, each in enumerate(readings) if each.convert]
    for fetched in rows:
        row = list(fetched)
        for place, convert in converters:
            row[place] = convert(row[place])
        yield row

"""The statement that gives a query's plan as the database's own rows."""

from dbloupe.config.limits import Limits
from dbloupe.engines import Dialect
from dbloupe.guard.read import check_read
from dbloupe.guard.refusal import refusal


def plan_query(sql: str, dialect: Dialect, limits: Limits, mode: str | None = None) -> str:
    """It never runs the query. One that brings its own EXPLAIN stays as it is."""
    limits.check_sql_length(sql)
    # Checked by itself first, or the prefix would make EXPLAIN ANALYZE of a text that begins with ANALYZE.
    checked = check_read(sql, {}, dialect)
    if checked.query is None:
        raise refusal("the statement", "is no query, and so has no plan")
    if checked.asks_to_analyze:
        raise refusal("ANALYZE", "would run the query")
    prefixes = dialect.plan_prefixes
    return sql if checked.query_start else prefixes.get(mode, prefixes[None]) + checked.query.render()

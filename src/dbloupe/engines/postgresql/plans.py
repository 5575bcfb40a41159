"""PostgreSQL's query plans."""

from dbloupe.engines.contract import Session
from dbloupe.model.results import Plan
from dbloupe.model.statement import Statement


def explain(session: Session, statement: Statement, *, analyze: bool) -> Plan:
    with session.read(statement.with_prefix("EXPLAIN (ANALYZE, BUFFERS) " if analyze else "EXPLAIN ")) as cursor:
        return Plan("\n".join(str(line) for (line,) in cursor.rows))

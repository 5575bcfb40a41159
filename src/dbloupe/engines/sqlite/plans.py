"""SQLite's query plans."""

import time

from dbloupe.engines.contract import Session
from dbloupe.model.results import Plan
from dbloupe.model.statement import Statement


def explain(session: Session, statement: Statement, *, analyze: bool) -> Plan:
    depth_of, lines = {0: -1}, []
    with session.read(statement.with_prefix("EXPLAIN QUERY PLAN ")) as cursor:
        for step, parent, _, detail in cursor.rows:
            depth = depth_of[int(str(step))] = depth_of.get(int(str(parent)), -1) + 1
            lines.append("  " * depth + str(detail))
    if analyze:
        # SQLite measures no single step, so the whole run is all there is to report.
        started = time.monotonic()
        with session.read(statement) as cursor:
            rows = sum(1 for _ in cursor.rows)
        lines.append(f"Actual: {rows} rows in {(time.monotonic() - started) * 1000:.1f} ms")
    return Plan("\n".join(lines))

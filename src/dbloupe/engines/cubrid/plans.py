"""CUBRID's query plans. It has no EXPLAIN: the broker gives the optimiser's plan, and a trace gives what happened."""

import re

from dbloupe.engines.cubrid.literals import with_literals
from dbloupe.engines.cubrid.server import Reader
from dbloupe.model.results import Plan, Step, Work
from dbloupe.model.statement import Statement

_NO_PLAN = "No plan: CUBRID answers this without reading a table."
_SCAN = re.compile(r"\bsscan\s+class: (\S+) node")
_STATISTICS = "Trace Statistics:"


def explain(session: Reader, statement: Statement, *, analyze: bool) -> Plan:
    with session.transaction():
        estimate = session.plan(with_literals(statement)).strip() or _NO_PLAN
        text = f"{estimate}\n{_trace(session, statement)}" if analyze else estimate
    steps = [Step(Work.SCAN, alias) for alias in _SCAN.findall(estimate)]
    steps += [Step(Work.CROSS_JOIN, "nl-join")] * ("nl-join (cross join)" in estimate)
    return Plan(re.sub(r"\n\s*\n", "\n", text).strip(), steps)


def _trace(session: Reader, statement: Statement) -> str:
    session.records("SET TRACE ON")
    try:
        # The server has done all the work before it sends the first row.
        with session.read(statement):
            pass
        [shown] = session.records("SHOW TRACE")
    finally:
        session.records("SET TRACE OFF")
    # A plan comes before the statistics only if the statement was not yet cached.
    return "".join((shown["trace"] or "").partition(_STATISTICS)[1:])

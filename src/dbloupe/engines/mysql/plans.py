"""Query plans: a tree on MySQL 8 and later, and elsewhere a line for each table."""

from dbloupe.engines.contract import Session
from dbloupe.engines.mysql.server import Server
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.results import Plan
from dbloupe.model.statement import Statement


def explain(session: Session, server: Server, statement: Statement, *, analyze: bool) -> Plan:
    if server.is_mysql_from(8, 0, 18):
        with session.read(statement.with_prefix("EXPLAIN ANALYZE " if analyze else "EXPLAIN FORMAT=TREE ")) as cursor:
            return Plan("\n".join(str(tree).rstrip() for (tree,) in cursor.rows))
    if analyze and not server.is_mariadb:
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"{server.description} cannot analyze a query", "Leave it out.")
    with session.read(statement.with_prefix("ANALYZE " if analyze else "EXPLAIN ")) as cursor:
        steps = (zip(cursor.columns, row, strict=True) for row in cursor.rows)
        lines = (", ".join(f"{name}={fact}" for name, fact in step if fact not in {None, ""}) for step in steps)
        return Plan("\n".join(lines))

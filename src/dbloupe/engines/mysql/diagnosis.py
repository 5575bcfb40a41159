"""What the statistics of MySQL and MariaDB say is wrong. A fix is advice for the owner; dbloupe runs none."""

from dbloupe.engines.checks import Check, Fetch, graded, run_checks
from dbloupe.engines.mysql.server import Server
from dbloupe.model.diagnosis import Diagnosis, Finding, Severity

_PROCESS = "Other accounts' sessions need GRANT PROCESS ON *.*."
_PERFORMANCE = "{} need performance_schema=ON and GRANT SELECT ON performance_schema.*."
# Fails without PROCESS, where the list of sessions would just leave the others out.
_HAS_PROCESS = "SELECT count(*) + 1 FROM information_schema.innodb_trx"
_IS_MEASURING = "SELECT @@performance_schema"
# The URL's database, or with none all but the server's own.
_OURS = "coalesce({0} = database(), {0} NOT IN ('mysql', 'sys', 'performance_schema', 'information_schema'))"

_ROW_WAITS = """
SELECT b.trx_mysql_thread_id, b.trx_query, group_concat(DISTINCT w.trx_mysql_thread_id SEPARATOR ', '),
       max(timestampdiff(SECOND, w.trx_wait_started, now()))
FROM {waits} l JOIN information_schema.innodb_trx w ON w.trx_id = l.requesting_{id}
JOIN information_schema.innodb_trx b ON b.trx_id = l.blocking_{id} GROUP BY 1, 2 ORDER BY 4 DESC LIMIT 20"""
_CHECKS = (
    Check(
        "locks",
        """SELECT id, user, time, state, info FROM information_schema.processlist
           WHERE state LIKE 'Waiting for%lock' ORDER BY time DESC LIMIT 20""",
        lambda session, user, seconds, state, sql: Finding(
            graded(seconds, 0, 30),
            f"Session {session} ({user}) is {state.lower()} for {seconds} s.",
            "The holder is an older statement or open transaction: see running.",
            sql,
        ),
        _PROCESS,
        _HAS_PROCESS,
    ),
    Check(
        "running",
        """SELECT id, user, time, state, info FROM information_schema.processlist
           WHERE info IS NOT NULL AND id <> connection_id() ORDER BY time DESC LIMIT 20""",
        lambda session, user, seconds, state, sql: Finding(
            graded(seconds, 60, 3600), f"Session {session} ({user}) is active for {seconds} s: {state}.", sql=sql
        ),
        _PROCESS,
        _HAS_PROCESS,
    ),
    Check(
        "running",
        """SELECT trx_mysql_thread_id, timestampdiff(SECOND, trx_started, now()) FROM information_schema.innodb_trx
           WHERE trx_query IS NULL AND trx_mysql_thread_id <> 0 ORDER BY 2 DESC LIMIT 20""",
        lambda session, seconds: Finding(
            graded(seconds, 60, 3600),
            f"Session {session} is idle in transaction for {seconds} s.",
            "An open transaction holds its locks and holds back purging.",
        ),
        _PROCESS,
    ),
    Check(
        "slow_queries",
        f"""SELECT count_star, round(sum_timer_wait / 1000000000000, 1), round(avg_timer_wait / 1000000000, 1),
                   sum_rows_examined DIV greatest(sum_rows_sent, 1), digest_text
            FROM performance_schema.events_statements_summary_by_digest
            WHERE {_OURS.format("schema_name")} AND digest_text NOT REGEXP '_schema|^SET|^SHOW|@@'
            ORDER BY sum_timer_wait DESC LIMIT 10""",
        lambda calls, seconds, mean, examined, sql: Finding(
            graded(mean, 1000),
            f"{calls} calls took {seconds} s, at {mean} ms each, and read {examined} rows for each one sent.",
            sql=sql,
        ),
        _PERFORMANCE.format("The costliest statements"),
        _IS_MEASURING,
    ),
    Check(
        "indexes",
        f"""SELECT object_name, count_read FROM performance_schema.table_io_waits_summary_by_index_usage
            WHERE {_OURS.format("object_schema")} AND index_name IS NULL AND count_read >= 500000
            ORDER BY 2 DESC LIMIT 10""",
        lambda table, rows: Finding(
            Severity.WARNING,
            f"{table} may be missing an index: {rows} rows were read without one.",
            "Find its statements under slow_queries, and explain them.",
        ),
        _PERFORMANCE.format("Unused and missing indexes"),
        _IS_MEASURING,
    ),
    Check(
        "indexes",
        f"""SELECT u.index_name, object_name FROM performance_schema.table_io_waits_summary_by_index_usage u
            WHERE {_OURS.format("object_schema")} AND count_star = 0 AND EXISTS (
                SELECT 1 FROM information_schema.statistics s WHERE s.table_schema = u.object_schema
                AND s.table_name = u.object_name AND s.index_name = u.index_name AND s.non_unique)
            ORDER BY 2, 1 LIMIT 10""",
        lambda index, table: Finding(
            Severity.INFO,
            f"The index {index} on {table} is unused since the server started.",
            "Drop it, if no foreign key or replica needs it.",
        ),
        _PERFORMANCE.format("Unused and missing indexes"),
        _IS_MEASURING,
    ),
    Check(
        "health",
        f"""SELECT * FROM (
                SELECT t.table_name, floor(100 * t.auto_increment / pow(2, (c.column_type LIKE '%unsigned%') - 1 + 8 *
                    CASE c.data_type WHEN 'tinyint' THEN 1 WHEN 'smallint' THEN 2 WHEN 'mediumint' THEN 3
                    WHEN 'int' THEN 4 ELSE 8 END)) AS used
                FROM information_schema.tables t JOIN information_schema.columns c
                  ON c.table_schema = t.table_schema AND c.table_name = t.table_name
                WHERE {_OURS.format("t.table_schema")} AND {_OURS.format("c.table_schema")}
                  AND c.extra LIKE '%auto_increment%') q
            WHERE used >= 70 ORDER BY used DESC LIMIT 10""",
        lambda table, used: Finding(
            graded(used, 0, 90),
            f"The AUTO_INCREMENT of {table} has used {used:.0f}% of its values.",
            "Widen the column to BIGINT.",
        ),
        "information_schema is closed to this account.",
    ),
    Check(
        "health",
        "SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rseg_history_len' AND count > 1000000",
        lambda length: Finding(
            Severity.WARNING, f"Purging is {length} changes behind.", "End the oldest transaction: see running."
        ),
        _PROCESS,
    ),
    Check(
        "health",
        """SELECT count(*), @@max_connections FROM information_schema.processlist
           HAVING count(*) >= 0.8 * @@max_connections""",
        lambda used, most: Finding(Severity.WARNING, f"{used} of {most} connections are in use.", "Use a pooler."),
        _PROCESS,
        _HAS_PROCESS,
    ),
)


def diagnose(topic: str, server: Server, fetch: Fetch) -> Diagnosis:
    if server.is_mysql_from(8):
        sql = _ROW_WAITS.format(waits="performance_schema.data_lock_waits", id="engine_transaction_id")
        lacking = "Row locks need GRANT PROCESS ON *.* and GRANT SELECT ON performance_schema.*."
    else:
        sql, lacking = _ROW_WAITS.format(waits="information_schema.innodb_lock_waits", id="trx_id"), _PROCESS
    return run_checks((Check("locks", sql, _row_wait, lacking), *_CHECKS), topic, fetch)


def _row_wait(session: int, sql: str | None, waiting: str, seconds: int | None) -> Finding:
    state = "active" if sql else "idle in transaction"
    text = f"Session {session} ({state}) blocks {waiting} for {seconds or 0} s."
    return Finding(graded(seconds or 0, 0, 30), text, f"Let it commit or roll back, or end it: KILL {session}", sql)

"""What PostgreSQL's statistics say is wrong. A fix is advice for the owner; dbloupe runs none."""

from dataclasses import replace

from dbloupe.engines.checks import Check, Fetch, graded, run_checks
from dbloupe.model.diagnosis import Diagnosis, Finding, Severity

_SEES_ALL = "SELECT pg_has_role('pg_read_all_stats', 'USAGE')"
_OTHERS = "Other roles' sessions and statements need GRANT pg_read_all_stats."
_STATEMENTS = "The costliest statements need pg_stat_statements, in shared_preload_libraries and by CREATE EXTENSION."
_STATISTICS = "The statistics views are closed to this role."
_SECONDS = "coalesce(round(extract(epoch FROM clock_timestamp() - {}))::int8, 0)"

_LOCKS = Check(
    "locks",
    f"""SELECT b.pid, b.usename, coalesce(b.state, 'state unknown'), b.query,
               array_agg(w.pid ORDER BY w.pid), max({_SECONDS.format("w.query_start")}),
               (SELECT string_agg(DISTINCT l.relation::regclass::text, ', ') FROM pg_locks l
                WHERE l.pid = ANY(array_agg(w.pid)) AND (NOT l.granted OR l.locktype = 'tuple'))
        FROM pg_stat_activity w, unnest(pg_blocking_pids(w.pid)) blocker JOIN pg_stat_activity b ON b.pid = blocker
        WHERE w.datname = current_database() AND w.pid IN (SELECT pid FROM pg_locks WHERE NOT granted)
        GROUP BY 1, 2, 3, 4 ORDER BY cardinality(pg_blocking_pids(b.pid)), 6 DESC LIMIT 20""",
    lambda pid, user, state, sql, waiting, seconds, tables: Finding(
        graded(seconds, 0, 30),
        f"Session {pid} ({user}, {state}) blocks {', '.join(map(str, waiting))} for {seconds} s"
        f"{f' on {tables}' if tables else ''}.",
        f"Let it commit or roll back, or end it: SELECT pg_terminate_backend({pid})",
        sql,
    ),
    _OTHERS,
    _SEES_ALL,
)
_RUNNING = Check(
    "running",
    f"""SELECT pid, usename, state, {_SECONDS.format("CASE state WHEN 'active' THEN query_start ELSE xact_start END")},
               CASE state WHEN 'active' THEN wait_event_type END, query
        FROM pg_stat_activity WHERE state <> 'idle' AND pid <> pg_backend_pid() AND datname = current_database()
        ORDER BY 4 DESC LIMIT 20""",
    lambda pid, user, state, seconds, waits_on, sql: Finding(
        graded(seconds, 60, 3600),
        f"Session {pid} ({user}) is {state} for {seconds} s{f', waiting on {waits_on}' if waits_on else ''}.",
        None if state == "active" else "An open transaction holds its locks and holds back vacuum.",
        sql,
    ),
    _OTHERS,
    _SEES_ALL,
)
# The view is found in its extension's schema, and version 13 renamed the column.
_COSTLIEST = Check(
    "slow_queries",
    """SELECT calls, round(total / 1000, 1), round(total / greatest(calls, 1), 1),
              round(100 * total / greatest(sum(total) OVER (), 0.001)), query
       FROM (SELECT calls, {total}::numeric AS total, query FROM {schema}.pg_stat_statements
             WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())) s
       WHERE query !~ 'pg_catalog|pg_stat_|pg_class|^(BEGIN|ROLLBACK|COMMIT|<insufficient)'
       ORDER BY total DESC LIMIT 10""",
    lambda calls, seconds, mean, share, sql: Finding(
        graded(mean, 1000), f"{calls} calls took {seconds} s, {share}% of all, at {mean} ms each.", sql=sql
    ),
    _STATEMENTS,
)
_COSTLIEST_VIEW = """
SELECT extnamespace::regnamespace::text,
       CASE WHEN string_to_array(extversion, '.')::int[] >= '{1,8}' THEN 'total_exec_time' ELSE 'total_time' END
FROM pg_extension WHERE extname = 'pg_stat_statements'"""
_INDEXES = (
    Check(
        "indexes",
        "SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid LIMIT 10",
        lambda index: Finding(
            Severity.WARNING,
            f"The index {index} is invalid, so no query uses it.",
            f"REINDEX INDEX CONCURRENTLY {index}",
        ),
        _STATISTICS,
    ),
    Check(
        "indexes",
        """SELECT relid::regclass::text, seq_scan, seq_tup_read / seq_scan FROM pg_stat_user_tables
           WHERE seq_scan >= 50 AND seq_scan > coalesce(idx_scan, 0) AND seq_tup_read / nullif(seq_scan, 0) >= 10000
           ORDER BY seq_tup_read DESC LIMIT 10""",
        lambda table, scans, rows: Finding(
            Severity.WARNING,
            f"{table} may be missing an index: it was scanned {scans} times, at {rows} rows each.",
            "Find its statements under slow_queries, and explain them.",
        ),
        _STATISTICS,
    ),
    Check(
        "indexes",
        """SELECT indexrelid::regclass::text, relid::regclass::text, pg_relation_size(indexrelid),
                  pg_size_pretty(pg_relation_size(indexrelid))
           FROM pg_stat_user_indexes JOIN pg_index USING (indexrelid)
           WHERE idx_scan = 0 AND indisvalid AND NOT indisunique AND NOT indisexclusion ORDER BY 3 DESC LIMIT 10""",
        lambda index, table, size, shown: Finding(
            graded(size, 100_000_000),
            f"The index {index} on {table} ({shown}) is unused since the statistics were last reset.",
            f"If no replica uses it either: DROP INDEX CONCURRENTLY {index}",
        ),
        _STATISTICS,
    ),
)
_HEALTH = (
    Check(
        "health",
        """SELECT relid::regclass::text, n_dead_tup, 100 * n_dead_tup / (n_live_tup + n_dead_tup)
           FROM pg_stat_user_tables WHERE n_dead_tup >= 1000 AND n_dead_tup > n_live_tup / 4
           ORDER BY 2 DESC LIMIT 10""",
        lambda table, dead, share: Finding(
            Severity.WARNING, f"Vacuum is behind on {table}: {dead} rows, or {share}%, are dead.", f"VACUUM {table}"
        ),
        _STATISTICS,
    ),
    Check(
        "health",
        """SELECT relid::regclass::text, n_mod_since_analyze FROM pg_stat_user_tables
           WHERE n_mod_since_analyze >= 10000 AND n_mod_since_analyze > n_live_tup / 2 ORDER BY 2 DESC LIMIT 10""",
        lambda table, changed: Finding(
            Severity.INFO, f"The statistics of {table} are stale: {changed} rows changed since.", f"ANALYZE {table}"
        ),
        _STATISTICS,
    ),
    Check(
        "health",
        "SELECT datname, age(datfrozenxid) FROM pg_database WHERE age(datfrozenxid) > 500000000 ORDER BY 2 DESC",
        lambda database, age: Finding(
            graded(age, 0, 1_500_000_000),
            f"The database {database} has used {age} of the 2.1 billion transaction ids before writes stop.",
            "End old transactions and replication slots, then VACUUM it.",
        ),
        _STATISTICS,
    ),
    # A sequence ends early where its column is narrower than itself.
    Check(
        "health",
        """SELECT * FROM (
               SELECT s.seqrelid::regclass::text,
                   floor(100.0 * CASE WHEN has_sequence_privilege(s.seqrelid, 'SELECT, USAGE')
                   THEN pg_sequence_last_value(s.seqrelid) END / least(s.seqmax, (
                       SELECT min(CASE a.attlen WHEN 2 THEN 32767 WHEN 4 THEN 2147483647 END) FROM pg_depend d
                       JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
                       WHERE d.classid = 'pg_class'::regclass AND d.objid = s.seqrelid))) AS used
               FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid
               WHERE NOT s.seqcycle AND s.seqincrement > 0 AND s.seqmax > 0 AND c.relpersistence <> 't') q
           WHERE used >= 70 ORDER BY used DESC LIMIT 10""",
        lambda sequence, used: Finding(
            graded(used, 0, 90),
            f"The sequence {sequence} has used {used}% of its values.",
            "Widen it and its column to bigint.",
        ),
        "Some sequences need GRANT SELECT ON ALL SEQUENCES IN SCHEMA.",
        "SELECT coalesce(bool_and(has_sequence_privilege(seqrelid, 'SELECT, USAGE')), true) FROM pg_sequence",
    ),
    Check(
        "health",
        """SELECT sum(numbackends), current_setting('max_connections') FROM pg_stat_database
           HAVING sum(numbackends) >= 0.8 * current_setting('max_connections')::int""",
        lambda used, most: Finding(Severity.WARNING, f"{used} of {most} connections are in use.", "Use a pooler."),
        _STATISTICS,
    ),
    Check(
        "health",
        "SELECT slot_name FROM pg_replication_slots WHERE NOT active AND restart_lsn IS NOT NULL LIMIT 10",
        lambda slot: Finding(
            Severity.WARNING,
            f"The replication slot {slot} has no reader, so the log piles up on disk.",
            "Restart its reader, or drop the slot.",
        ),
        _STATISTICS,
    ),
)


def diagnose(topic: str, fetch: Fetch) -> Diagnosis:
    if topic != "slow_queries":
        return run_checks((_LOCKS, _RUNNING, *_INDEXES, *_HEALTH), topic, fetch)
    for schema, total in fetch(_COSTLIEST_VIEW):
        check = replace(_COSTLIEST, sql=_COSTLIEST.sql.format(schema=schema, total=total))
        diagnosis = run_checks([check], topic, fetch)
        diagnosis.not_checked += [] if fetch(_SEES_ALL)[0][0] else [_OTHERS]
        return diagnosis
    return Diagnosis(not_checked=[_STATEMENTS])

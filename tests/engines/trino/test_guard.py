"""Each of the two locks, with the other off."""

from contextlib import nullcontext

import pytest

from dbloupe.engines.trino.session import TrinoSession
from tests.support.settings import config, refusal

WRITES = [
    "INSERT INTO notes VALUES (2, 'x')",
    "EXPLAIN ANALYZE INSERT INTO notes VALUES (2, 'x')",
    "-- note\rEXPLAIN ANALYZE VERBOSE INSERT INTO notes VALUES (2, 'x')",
    "/* /* */ INSERT INTO notes VALUES (2, 'x') -- */ SELECT 1",
    "EXECUTE IMMEDIATE 'INSERT INTO notes VALUES (2, ''x'')'",
    "CREATE TABLE copied AS SELECT * FROM notes",
    "ALTER TABLE notes RENAME TO renamed",
    'DROP VIEW "short notes"',
    "CALL system.runtime.kill_query('20200101_000000_00000_aaaaa', 'x')",
]
FOR_THE_GUARD_ALONE = [
    "SELECT * FROM TABLE(pg.system.query(query => 'SELECT nextval(''s'')'))",
    "SELECT * FROM TABLE(pg.system.\"QUERY\" /* */ ('SELECT 1'))",
    "SHOW STATS FOR (SELECT * FROM TABLE(query('SELECT 1')))",
    "SELECT '\\', * FROM TABLE(es.system.raw_query('a', 'b', '{}')) --'",
    "SELECT * FROM TABLE(ms.system.procedure(query => 'EXECUTE tidy'))",
    "WITH SESSION query_max_run_time = '9h' SELECT 1",
    "EXPLAIN ANALYZE with/**/session\"query_max_run_time\" = '9h' SELECT 1",
    "DROP CATALOG tpch",
    "SET SESSION AUTHORIZATION admin",
]


@pytest.fixture
def lock_off(monkeypatch):
    monkeypatch.setattr(TrinoSession, "_read_only_transaction", lambda session: nullcontext())


def assert_untouched(schema):
    assert schema.run("SHOW TABLES") == [["notes"], ["short notes"]]
    assert schema.run("SELECT * FROM notes") == [[1, "kept"]]


@pytest.mark.parametrize("switch", ["lock_off", "guard_off"])
def test_each_lock_stops_every_write_by_itself(request, assistant, schema, switch):
    request.getfixturevalue(switch)
    assert {sql: assistant.error("query", sql=sql)["error"] for sql in WRITES} == dict.fromkeys(WRITES, "refused")
    assert_untouched(schema)


@pytest.mark.usefixtures("lock_off", "guard_off")
def test_with_both_locks_off_explain_analyze_writes(serve, trino):
    open_schema = trino.new_schema("CREATE TABLE notes (id integer, body varchar)")
    serve(open_schema.url).rows(WRITES[1])
    assert open_schema.run("SELECT * FROM notes") == [[2, "x"]]


@pytest.mark.parametrize("sql", FOR_THE_GUARD_ALONE)
def test_what_the_transaction_would_not_stop_is_never_sent(serve, gateway, sql):
    assistant = serve(f"trino://me@127.0.0.1:{gateway.port}?tls=false")
    assert assistant.error("query", sql=sql)["error"] == "refused"
    assert not gateway.requests


@pytest.mark.usefixtures("guard_off")
def test_nothing_that_a_statement_sets_reaches_the_next(assistant):
    for sql in "COMMIT", "USE tpch.tiny", "SET TIME ZONE '+05:45'":
        assistant.rows(sql)
    assert assistant.rows("SELECT body, current_timezone() = '+05:45' FROM notes") == [["kept", False]]
    assert assistant.error("query", sql=WRITES[0])["error"] == "refused"


@pytest.mark.parametrize(
    ("sql", "first"),
    [
        ("TABLE notes;", 1),
        ("(VALUES 0x1F, 1_000) ORDER BY 1", 31),
        ("WITH session AS (SELECT 2 AS query) SELECT query FROM session", 2),
        ("WITH session (update) AS (SELECT 3) SELECT update FROM session", 3),
        ("WITH FUNCTION twice(n integer) RETURNS integer RETURN n * 2 SELECT twice(2)", 4),
        ("SELECT 'WITH SESSION a; \\' /* query( */", "WITH SESSION a; \\"),
        ("DESCRIBE notes", "id"),
        ("SHOW STATS FOR (SELECT id FROM notes)", "id"),
        ("SELECT * FROM TABLE(sequence(start => 5, stop => 5))", 5),
        ("EXPLAIN (TYPE VALIDATE) SELECT 1", True),
    ],
)
def test_ordinary_reads_run(assistant, sql, first):
    assert assistant.rows(sql)[0][0] == first


def test_writing_cannot_be_turned_on(tmp_path):
    assert "can only be read" in refusal(config(tmp_path, lake={"url": "trino://me@localhost", "write": True}))

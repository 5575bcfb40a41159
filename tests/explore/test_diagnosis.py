"""`diagnose`, on trouble that is really there."""

import threading
import time
from contextlib import contextmanager

import pytest

from tests.support.postgres import PostgresServer
from tests.support.programs import eventually

TABLE = "CREATE TABLE jobs (id int PRIMARY KEY, a int, b varchar(40)); INSERT INTO jobs VALUES (1, 1, '')"


@pytest.fixture(params=["postgres", "mysql", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param).new_database(TABLE)


def saying(assistant, words, **arguments):
    return [each for each in assistant.call("diagnose", **arguments)["findings"] if words in each["finding"]]


@contextmanager
def one_session_blocking_another(database):
    waiter = threading.Thread(target=database.run, args=["UPDATE jobs SET b = 'hunter2' WHERE id = 1"])
    with database.connect() as holder, holder.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("UPDATE jobs SET b = 'swordfish' WHERE id = 1")
        cursor.execute("SELECT pg_backend_pid()" if database.url.startswith("postgres") else "SELECT connection_id()")
        waiter.start()
        eventually(lambda: database.running("hunter2"), "the second update to start")
        yield cursor.fetchone()[0]
        cursor.execute("ROLLBACK")
    waiter.join()


def test_who_blocks_whom_and_what_runs_are_shown_without_their_values(serve, database):
    assistant = serve(database.url)

    def blocks():
        # InnoDB refreshes its views only after a tenth of a second without a reader.
        time.sleep(0.2)
        return saying(assistant, "blocks", topic="locks")

    with one_session_blocking_another(database) as holder:
        [block] = eventually(blocks, "a wait")
        running = assistant.raw("diagnose", topic="running").content[0].text
    assert block["finding"].startswith(f"Session {holder} ")
    assert "UPDATE jobs SET b = '…' WHERE id = 1" in running
    assert "hunter2" not in running
    assert blocks() == []


def test_an_index_that_another_covers_is_named(serve, database):
    database.run("CREATE INDEX narrow ON jobs (a); CREATE INDEX wide ON jobs (a, b); CREATE INDEX other ON jobs (b, a)")
    [duplicate] = saying(serve(database.url), "duplicates", topic="indexes")
    assert duplicate["finding"] == "The index narrow on jobs duplicates wide."


def test_postgresql_reports_sequences_vacuum_and_indexes_worst_first(serve, postgres):
    database = postgres.new_database(f"""{TABLE};
        CREATE TABLE runs (id serial, job int REFERENCES jobs, n int) WITH (autovacuum_enabled = off);
        INSERT INTO runs (job, n) SELECT 1, n FROM generate_series(1, 60000) n; CREATE INDEX idle ON runs (n);
        SELECT setval('runs_id_seq', 2100000000)""")
    database.run("ANALYZE")
    database.run("DELETE FROM runs WHERE id % 2 = 0")
    assistant = serve(database.url)
    assert eventually(lambda: saying(assistant, "Vacuum is behind on runs", topic="health"), "statistics")
    assert saying(assistant, "idle on runs")
    assert saying(assistant, "runs (job) is missing an index")
    worst = assistant.call("diagnose")["findings"][0]
    assert (worst["severity"], worst["finding"]) == ("critical", "The sequence runs_id_seq has used 97% of its values.")


def test_the_costliest_statements_come_from_pg_stat_statements(serve):
    with PostgresServer({"shared_preload_libraries": "pg_stat_statements"}) as server:
        database = server.new_database("CREATE SCHEMA tools; CREATE EXTENSION pg_stat_statements SCHEMA tools")
        database.run("SELECT pg_sleep(0.5)")
        assert serve(database.url).call("diagnose", topic="slow_queries")["findings"][0]["sql"] == "SELECT pg_sleep($1)"


def test_mysql_reports_costly_statements_and_a_nearly_full_counter(serve, mysql):
    database = mysql.new_database("CREATE TABLE t (id tinyint AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 120")
    database.run("SELECT sleep(0.5)")
    assistant = serve(database.url)
    assert "sleep" in assistant.call("diagnose", topic="slow_queries")["findings"][0]["sql"].lower()
    assert saying(assistant, "AUTO_INCREMENT of t", topic="health")[0]["severity"] == "critical"


def test_a_missing_privilege_or_extension_is_named(serve, postgres, mysql_or_mariadb):
    database = postgres.new_database(f"{TABLE}; CREATE SEQUENCE s")
    database.run(f"CREATE ROLE {database.name}_reader LOGIN")
    lacking = " ".join(serve(database.url_as(f"{database.name}_reader")).call("diagnose")["not_checked"])
    assert all(words in lacking for words in ("pg_read_all_stats", "pg_stat_statements", "SEQUENCES"))
    database = mysql_or_mariadb.new_database(TABLE)
    database.run(f"CREATE USER {database.name}_reader; GRANT SELECT ON {database.name}.* TO {database.name}_reader")
    lacking = " ".join(serve(database.url_as(f"{database.name}_reader")).call("diagnose")["not_checked"])
    assert all(words in lacking for words in ("GRANT PROCESS", "performance_schema"))


def test_it_is_offered_only_where_the_engine_can_tell(serve, postgres):
    assert "diagnose" not in {tool.name for tool in serve("--demo").ask("list_tools").tools}
    error = serve(f"big={postgres.new_database().url}", "--demo").error("diagnose", connection="demo")
    assert (error["error"], error["suggestion"]) == ("refused", "These do: big.")

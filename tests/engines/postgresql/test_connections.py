"""Silences, poolers and wrong passwords."""

import json

import pytest

from tests.support.programs import eventually, free_port
from tests.support.proxy import Proxy

SLEEP = "SELECT pg_sleep(600) AS slow_marker"


@pytest.fixture
def database(postgres):
    return postgres.new_database("CREATE TABLE t AS SELECT 1 AS a")


def sessions(database):
    return database.run(
        "SELECT state FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'dbloupe'"
    )


def test_nothing_connects_before_a_call_needs_the_database(serve, database):
    with Proxy(database.port) as proxy:
        assistant = serve(database.url_as("postgres", proxy.port))
        assistant.ask("list_tools")
        assistant.ask("list_resources")
        assistant.call("list_connections")
        assistant.error("query", sql="DELETE FROM t")
        assert proxy.accepted == 0
        for _ in range(3):
            assistant.rows("TABLE t")
        assert proxy.accepted == 1


def test_on_a_slow_link_a_query_that_has_ended_is_not_cancelled(serve, database):
    with Proxy(database.port, lag=0.03) as proxy:
        assistant = serve(database.url_as("postgres", proxy.port))
        assert assistant.rows("TABLE t") == [[1]]
        assert assistant.error("query", sql="SELECT 1 / 0")["error"] == "query_failed"
        assert assistant.rows("TABLE t") == [[1]]
        # A cancel is a connection of its own.
        assert proxy.accepted == 1


def test_a_query_that_an_administrator_ends_is_not_run_again(serve, database):
    assistant = serve(database.url)
    assistant.rows("SELECT 1")
    slow = assistant.start("query", sql=SLEEP)
    eventually(lambda: database.running("slow_marker"))
    database.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'SELECT pg_sleep%'")
    assert json.loads(slow.result().content[0].text)["error"] == "connection"
    assert assistant.rows("SELECT 1") == [[1]]


def test_connections_that_fall_silent_cost_one_error_between_them(serve, database):
    with Proxy(database.port) as proxy:
        assistant = serve(database.url_as("postgres", proxy.port), "--timeout=4")
        for call in [assistant.start("query", sql="SELECT pg_sleep(0.5)") for _ in range(3)]:
            assert not call.result().is_error
        proxy.silence()
        assert assistant.error("query", sql="SELECT 1")["error"] == "timeout"
        assert assistant.rows("SELECT 1") == [[1]]


def test_a_server_that_never_answers_names_the_connect_timeout(serve):
    with Proxy() as silent:
        error = serve(f"postgresql://u@127.0.0.1:{silent.port}/db", "--connect-timeout=0.3").error("list_objects")
    assert error["error"] == "connection"
    assert "0.3 s (connect_timeout)" in error["message"]


def test_a_closed_port_is_named(serve):
    port = free_port()
    error = serve(f"postgresql://u@127.0.0.1:{port}/db").error("list_objects")
    assert error["error"] == "connection"
    assert f"port {port} failed: Connection refused" in error["message"]


def test_a_wrong_password_is_named_and_never_shown(serve, database):
    database.run("CREATE ROLE careful LOGIN PASSWORD 'p@s#/%?:x' IN ROLE with_password")
    error = serve(database.url_as("careful:wrong-canary")).error("query", sql="SELECT 1")
    assert error["error"] == "connection"
    assert "password authentication failed" in error["message"]
    assert "canary" not in str(error)
    assert serve(database.url_as("careful:p%40s%23%2F%25%3F%3Ax")).rows("SELECT current_user") == [["careful"]]


def test_no_call_leaves_a_transaction_open(serve, database):
    assistant = serve(database.url)
    for sql in "TABLE t", "SELECT 1 / 0", "SELECT generate_series(1, 1e12::int8)", "SELECT nope":
        assistant.raw("query", sql=sql)
        assert sessions(database) in ([("idle",)], [])


def test_the_database_enforces_the_timeout_too(serve, database):
    [[milliseconds]] = serve(database.url, "--timeout=3600").rows(
        "SELECT setting::int FROM pg_settings WHERE name = 'statement_timeout'"
    )
    assert 3_000_000 < milliseconds <= 3_600_000


def test_pgbouncer_in_transaction_mode_works_and_keeps_nothing_of_ours(serve, postgres, database):
    with postgres.pgbouncer() as port:
        url = database.url_as("postgres", port)
        assistant = serve(url, "--timeout=600")
        calls = [assistant.start("query", sql="SELECT a + :n FROM t", params={"n": n}) for n in range(10)]
        assert [json.loads(call.result().content[0].text)["rows"] for call in calls] == [[[n + 1]] for n in range(10)]
        assert assistant.describe("t")["columns"] == [{"name": "a", "type": "integer"}]
        assert assistant.call("query", sql="SELECT generate_series(1, 1e12::int8)")["truncated"]
        assistant.error("query", sql="SELECT 1 / 0")
        slow = assistant.start("query", sql=SLEEP)
        eventually(lambda: database.running("slow_marker"))
        slow.cancel()
        eventually(lambda: not database.running("slow_marker"))

        another_client = type(database)(port, database.name)
        another_client.run("INSERT INTO t VALUES (2)")
        assert another_client.run(
            "SELECT current_setting('statement_timeout'), (SELECT count(*) FROM pg_prepared_statements)"
        ) == [("0", 0)]


def test_a_full_pool_answers_busy(serve, database):
    assistant = serve(database.url, "--pool-size=1")
    slow = assistant.start("query", sql=SLEEP)
    eventually(lambda: database.running("slow_marker"))
    error = assistant.error("query", sql="SELECT 1")
    assert error["error"] == "busy"
    assert "pool_size" in error["message"]
    slow.cancel()
    eventually(lambda: not assistant.raw("query", sql="SELECT 1").is_error)

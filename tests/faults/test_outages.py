"""The database itself restarts, crashes or freezes."""

import json

import pytest

from tests.support.mysql import MySQLServer
from tests.support.postgres import PostgresServer
from tests.support.programs import PATIENCE_SECONDS, eventually
from tests.support.settings import config

COUNT = "SELECT count(*) FROM t"
INSERT = "INSERT INTO t VALUES (1), (2)"


@pytest.fixture(scope="module", params=["postgres", "mariadb"])
def server(request):
    """Not the one that other tests share."""
    with PostgresServer() if request.param == "postgres" else MySQLServer("mariadb") as own:
        yield own


@pytest.fixture
def database(server):
    return server.new_database("CREATE TABLE t (n INT)")


@pytest.fixture
def connect(serve, database, tmp_path):
    return lambda **limits: serve(config(tmp_path, shop={"url": database.url, "write": True, **limits}))


def kind_of(call):
    return json.loads(call.result(PATIENCE_SECONDS).content[0].text).get("error")


def test_a_restart_between_calls_costs_no_error(server, connect):
    reader, writer = connect(), connect()
    assert reader.rows(COUNT) == writer.rows(COUNT) == [[0]]
    server.stop()
    server.start()
    assert writer.call("execute", sql=INSERT)["affected_rows"] == 2
    assert reader.rows(COUNT) == [[2]]


def test_a_crash_ends_the_calls_under_way_and_keeps_none_of_their_rows(server, database, connect):
    assistant = connect(timeout=600)
    nap = "length(pg_sleep(n)::text)" if isinstance(server, PostgresServer) else "sleep(n)"
    rows = f"SELECT {nap} AS slow_marker FROM (SELECT 0 AS n UNION ALL SELECT 600) naps"
    calls = [assistant.start("query", sql=rows), assistant.start("execute", sql=f"INSERT INTO t {rows}")]
    eventually(lambda: database.running("slow_marker") == 2)
    server.crash()
    try:
        calls += [assistant.start("query", sql=COUNT), assistant.start("execute", sql=INSERT)]
        assert [kind_of(call) for call in calls] == ["connection"] * 4
    finally:
        server.start()
    assert assistant.rows(COUNT) == [[0]]


def test_a_frozen_database_is_given_up_on_and_no_write_runs_when_it_wakes(server, database, connect):
    def answers(assistant):
        """The timeout is so short that a busy machine may miss it."""
        return not assistant.raw("query", sql=COUNT).is_error

    reader, writer, newcomer = connect(timeout=1), connect(timeout=1), connect(connect_timeout=1)
    eventually(lambda: answers(reader) and answers(writer))
    with server.paused():
        calls = reader.start("query", sql=COUNT), writer.start("execute", sql=INSERT), newcomer.start("list_objects")
        read, write, first = map(kind_of, calls)
    # A write may be the first to need the database when it opens a connection of its own.
    assert (read, write in {"timeout", "connection"}, first) == ("timeout", True, "connection")
    eventually(lambda: all(map(answers, (reader, writer, newcomer))))
    assert database.run(COUNT) == [(0,)]

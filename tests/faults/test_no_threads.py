"""The system refuses new threads, as it does under a memory cap or a container's process limit."""

import threading
from contextlib import contextmanager

import pytest

from tests.support.programs import eventually
from tests.support.settings import config


@contextmanager
def no_new_threads():
    """A stack larger than any address space cannot be had."""
    usual = threading.stack_size(2**60)
    try:
        yield
    finally:
        threading.stack_size(usual)


@pytest.fixture
def database(postgres):
    return postgres.new_database("CREATE TABLE t (n INT)")


def test_a_call_that_gets_no_thread_is_busy_and_costs_the_pool_no_place(serve, database):
    assistant = serve(database.url, "--pool-size=1")
    with no_new_threads():
        error = assistant.error("query", sql="SELECT 1")
    assert (error["error"], "threads" in error["message"]) == ("busy", True)
    assert assistant.rows("SELECT 1") == [[1]]


@pytest.mark.parametrize(("tool", "opening"), [("query", ""), ("execute", "INSERT INTO t")])
def test_a_cancel_that_is_lost_still_ends_the_statement(serve, database, tmp_path, caplog, tool, opening):
    assistant = serve(config(tmp_path, shop={"url": database.url, "write": True, "pool_size": 1, "timeout": 600}))
    slow = assistant.start(tool, sql=f"{opening} SELECT 1 AS slow_marker FROM pg_sleep(600)")
    eventually(lambda: database.running("slow_marker"))
    with no_new_threads():
        slow.cancel()
        eventually(lambda: "could not cancel" in caplog.text)
    eventually(lambda: not database.running("slow_marker"))
    assert assistant.rows("SELECT count(*) FROM t") == [[0]]

"""Logins, tokens, endpoints and streams."""

import json
import time

import pytest

from tests.support.camusdb_fake.server import PASSWORD, USER, CamusDBFake
from tests.support.http_fake import answering
from tests.support.programs import eventually, free_port

STREAM = "/execute-sql-query-stream"


@pytest.fixture
def fake():
    with CamusDBFake() as fake:
        yield fake


def failing(status, code):
    return answering(status, json.dumps({"status": "failed", "code": code, "message": "no"}).encode())


def test_all_sessions_share_one_token(serve, fake):
    assistant = serve(fake.url())
    for call in [assistant.start("query", sql="SELECT 1") for _ in range(12)]:
        assert not call.result().is_error
    assert len(fake.sent("/login")) == 1


def test_a_token_is_renewed_before_it_expires(serve, fake):
    fake.token_seconds = 0.05
    assistant = serve(fake.url())
    assistant.rows("SELECT 1")
    old = set(fake.tokens)
    time.sleep(0.05)
    fake.reset()
    assistant.rows("SELECT 1")
    assert old.isdisjoint(request.token for request in fake.requests)


def test_a_revoked_token_costs_one_login_and_no_error(serve, fake):
    assistant = serve(fake.url())
    assistant.rows("SELECT 1")
    fake.tokens.clear()
    assert assistant.rows("SELECT 2") == [[2]]
    assert len(fake.sent("/login")) == 2


def test_a_server_that_refuses_every_token_is_asked_only_once_more(serve, fake):
    fake.inject(failing(401, "CADB0516"), lambda request: request.path == STREAM, times=50)
    assert "CADB0516" in serve(fake.url()).error("query", sql="SELECT 1")["message"]
    assert len(fake.sent(STREAM)) == 2


def test_a_ready_made_token_is_used_as_it_is_and_never_renewed(serve, fake):
    fake.tokens.add("camus_1.canary-ready")
    assistant = serve(fake.url(login=":camus_1.canary-ready@"))
    assert assistant.rows("SELECT 1") == [[1]]
    fake.tokens.clear()
    error = assistant.error("query", sql="SELECT 1")
    assert (error["error"], "canary" in str(error), fake.sent("/login")) == ("connection", False, [])
    assert "ready-made token" in error["suggestion"]


def test_a_wrong_password_costs_one_login(serve, fake):
    error = serve(fake.url(login=f"{USER}:wrong-canary@")).error("query", sql="SELECT 1")
    assert (error["error"], "canary" in str(error), len(fake.sent("/login"))) == ("connection", False, 1)


@pytest.mark.parametrize(
    ("status", "code", "kind", "remedy"),
    [
        (401, "CADB0516", "connection", "user name and password"),
        (403, "CADB0517", "permission", "GRANT SELECT"),
        (429, "CADB0518", "busy", "in 60 s"),
        (400, "CADB0519", "connection", "tls=false"),
        (500, "CADB0502", "busy", "Try again"),
    ],
)
def test_the_code_and_not_the_status_gives_the_kind_and_the_remedy(serve, fake, status, code, kind, remedy):
    fake.inject(failing(status, code))
    error = serve(fake.url()).error("query", sql="SELECT 1")
    assert error["error"] == kind
    assert remedy in error["suggestion"]


def test_a_password_is_not_sent_in_clear_beyond_loopback(serve, fake):
    # The name is never looked up: the refusal comes first.
    error = serve(fake.url(hosts=f"127.0.0.1:{fake.port},db.invalid")).error("query", sql="SELECT 1")
    assert "unencrypted" in error["message"]
    assert not fake.requests


def test_endpoints_take_turns_and_a_transaction_stays_on_its_node(serve, fake):
    with CamusDBFake(sibling=fake) as second:
        assistant = serve(fake.url(hosts=f"127.0.0.1:{fake.port},127.0.0.1:{free_port()},127.0.0.1:{second.port}"))
        for number in range(8):
            assert assistant.rows("SELECT :n", n=number) == [[number]]
        for node in fake, second:
            assert 3 <= len(node.sent("/start-transaction")) == len(node.sent("/rollback-transaction")) <= 5


def test_when_no_endpoint_answers_each_is_named(serve):
    ports = free_port(), free_port()
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    error = serve(f"camusdb://{USER}:{PASSWORD}@{hosts}/library?tls=false").error("query", sql="SELECT 1")
    assert error["error"] == "connection"
    assert all(str(port) in error["message"] for port in ports)


def test_the_stream_is_dropped_at_the_cap_and_its_transaction_ended(serve, fake):
    reply = serve(fake.url()).call("query", sql="SELECT * FROM range(100000000000)", max_rows=3)
    assert (reply["rows"], reply["truncated"]) == ([[0], [1], [2]], True)
    eventually(lambda: fake.sent(STREAM)[-1].dropped, "the server to see the disconnect")
    assert not fake.transactions


@pytest.mark.parametrize(
    ("trailer", "kind"),
    [
        ('{"status":"failed","code":"CADB0554","message":"cancelled"}', "query_failed"),
        ('{"status":"ok","total":2}', "connection"),
        ("[1, 2]", "connection"),
    ],
)
def test_rows_before_a_bad_ending_are_not_passed_off_as_the_result(serve, fake, trailer, kind):
    stream = '{"status":"ok","columns":[{"name":"a","type":2}]}\n[1]\n' + trailer
    fake.inject(answering(200, stream.encode()), lambda request: b"SELECT" in request.body)
    assert serve(fake.url()).error("query", sql="SELECT a FROM t")["error"] == kind

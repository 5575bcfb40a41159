"""Logins, TLS, errors, and a broker that misbehaves."""

import ssl
import struct

import pytest

from dbloupe.config.url import parse_url
from dbloupe.engines import Deadline, Host, Login, engine_for
from tests.support.certificates import make_certificates
from tests.support.cubrid import PASSWORD, connect, needs_real_server
from tests.support.cubrid_replay import framed
from tests.support.programs import eventually, free_port
from tests.support.proxy import Proxy

SCHEMA = """
CREATE TABLE digits (n INT);
INSERT INTO digits SELECT LEVEL FROM db_root CONNECT BY LEVEL <= 60;
CREATE TABLE notes (body CLOB);
INSERT INTO notes VALUES (CHAR_TO_CLOB('a note'));
"""

COUNT = "SELECT COUNT(*) FROM digits"
PAGES = "SELECT n, SPACE(900) FROM digits"
SLOW = "SELECT SUM(a.n + b.n + c.n + d.n + e.n + f.n) FROM digits a, digits b, digits c, digits d, digits e, digits f"


def requests(database):
    return [question.request.split()[0] for question in database.broker.asked]


def spoil(database, request, sql, change):
    """`change` makes what is sent from the true reply to that one request."""

    def tamper(question, reply):
        return (change if question.request.startswith(request) and sql in question.sql else framed)(reply)

    database.broker.tamper = tamper


def server_error(code, message):
    return lambda reply: framed(reply[:4] + struct.pack(">ii", -2, code) + message + b"\0")


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def tls_database(database, certificates):
    database.broker.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    database.broker.tls.load_cert_chain(certificates.certificate, certificates.key)
    return database


@pytest.mark.parametrize(
    ("sql", "kind", "told"),
    [
        ("SELECT * FROM digits", "unknown_table", "owner.table"),
        ("SELECT * FROM shop.digits", "permission", "not authorized on shop.digits"),
        ("SHOW CREATE TABLE shop.digits", "permission", "not authorized"),
        ("SELECT c.nope FROM db_class c", "unknown_column", "nope"),
        ("SELECT nope", "unknown_column", "nope"),
        ("SELECT 1 AS value", "syntax", "[brackets]"),
        ("SELECT nope(1)", "query_failed", "Function nope is undefined"),
        ("SELECT 1 / (charset - charset) FROM db_root", "query_failed", "divide by zero"),
        ("SELECT CAST('Unknown class \"x\"' AS INT)", "query_failed", "coerce"),
    ],
)
def test_an_error_has_its_kind_and_the_connection_lives_on(clerk, database, sql, kind, told):
    clerk.rows("SELECT 1")
    logins = requests(database).count("login")
    error = clerk.error("query", sql=sql)
    assert error["error"] == kind
    assert told in f"{error['message']} {error.get('suggestion')}"
    assert clerk.rows("SELECT 1") == [[1]]
    assert requests(database).count("login") == logins


@pytest.mark.parametrize(
    ("user", "password", "told"),
    [
        ("shop", "wrong-canary", "Incorrect or missing password"),
        ("nobody", "canary", "is invalid"),
        ("shop", "canary" * 6, "at most 32 bytes"),
    ],
)
def test_a_refused_login_is_named_and_shows_no_password(serve, database, user, password, told):
    error = serve(database.url(user, password)).error("query", sql="SELECT 1")
    assert error["error"] == "connection"
    assert told in error["message"]
    assert "canary" not in str(error)


def test_a_closed_port_is_named(serve):
    error = serve(f"cubrid://127.0.0.1:{free_port()}/db").error("list_objects")
    assert (error["error"], "refused" in error["message"]) == ("connection", True)


def test_a_broker_that_never_answers_names_the_connect_timeout(serve):
    with Proxy() as silent:
        error = serve(f"cubrid://127.0.0.1:{silent.port}/db", "--connect-timeout=0.3").error("list_objects")
    assert (error["error"], "connect_timeout" in error["message"]) == ("connection", True)


def test_a_wrong_charset_names_the_right_one(serve, database):
    error = serve(database.url() + "?charset=euckr").error("query", sql="SELECT 1")
    assert (error["error"], error["suggestion"]) == ("connection", "Put ?charset=utf8 in the URL.")


def test_a_server_that_insists_on_backslash_escapes_is_not_used(serve, database):
    spoil(
        database,
        "execute",
        "backslashes",
        lambda reply: framed(reply.replace(b"\0\0\0\4\0\0\0\2", b"\0\0\0\4\0\0\0\1")),
    )
    error = serve(database.url()).error("query", sql=COUNT)
    assert "no_backslash_escapes=yes" in error["suggestion"]


def test_tls_is_verified_and_never_dropped(serve, tls_database, certificates):
    def url(host, options):
        return f"{tls_database.url(host=host)}?{options}"

    for trusting in url("localhost", f"tls_ca={certificates.authority}"), url("127.0.0.1", "tls=unverified"):
        assert serve(trusting).rows(COUNT) == [[60]]
    for wrong, told in (
        (url("localhost", "tls=true"), "tls_ca"),
        (url("localhost", f"tls_ca={certificates.stranger}"), "certificate verify failed"),
        (url("127.0.0.1", f"tls_ca={certificates.authority}"), "mismatch"),
        (url("localhost", "tls=false"), "SSL=ON"),
    ):
        error = serve(wrong).error("query", sql=COUNT)
        assert (error["error"], told in str(error)) == ("connection", True)


def test_a_tunnel_is_dialled_while_the_certificate_is_checked_against_the_url(tls_database, certificates):
    engine = engine_for(parse_url(f"cubrid://shop@localhost:{free_port()}/test?tls_ca={certificates.authority}"))
    session = engine.connect(Login(Deadline(30), PASSWORD, Host("127.0.0.1", tls_database.broker.port)))
    assert session.fetch(COUNT) == [[60]]
    session.cancel()
    session.close()


def test_the_server_itself_enforces_the_timeout(serve, database, monkeypatch):
    monkeypatch.setattr("dbloupe.engines.cubrid.session.CUBRIDSession.cancel", lambda session: None)
    assert serve(database.url(), "--timeout=2").error("query", sql=SLOW)["error"] == "timeout"
    assert any(question.sql == SLOW and question.request.startswith("execute") for question in database.broker.asked)
    eventually(lambda: not database.is_executing(), "the query to stop")


def test_no_call_leaves_a_transaction_or_a_result_open(assistant, database):
    for tool, sql in (
        ("query", PAGES),
        ("query", "SELECT nope"),
        ("query", "SELECT n / 0 FROM digits"),
        ("explain", COUNT),
    ):
        assistant.raw(tool, sql=sql)
        last = database.broker.asked[-1]
        # 2 is a rollback.
        assert last.request == "end 2"
    assert requests(database).count("close") >= requests(database).count("execute")


def test_a_connection_that_the_broker_took_back_is_opened_again_with_its_settings(serve, database):
    assistant = serve(database.url())
    assistant.rows(COUNT)
    database.broker.hang_up()
    database.broker.asked.clear()
    assert assistant.rows(COUNT) == [[60]]
    assert any("no_backslash_escapes" in question.sql for question in database.broker.asked)


def test_a_query_whose_connection_breaks_is_not_run_again(serve, database):
    assistant = serve(database.url())
    assistant.rows("SELECT 1")
    spoil(database, "execute", COUNT, lambda reply: b"")
    assert assistant.error("query", sql=COUNT)["error"] == "connection"
    assert sum(each.sql == COUNT and each.request.startswith("execute") for each in database.broker.asked) == 1


@pytest.mark.parametrize(
    ("request_name", "sql", "change", "kind"),
    [
        pytest.param("execute", PAGES, lambda reply: framed(reply)[:-9], "connection", id="cut off"),
        pytest.param("execute", PAGES, lambda reply: framed(reply[:-9]), "connection", id="a row is short"),
        pytest.param("prepare", PAGES, lambda reply: framed(reply[:11]), "connection", id="no columns"),
        pytest.param("fetch", PAGES, lambda reply: framed(reply)[:99], "connection", id="a later page is cut off"),
        pytest.param("fetch", PAGES, lambda reply: framed(reply[:8] + bytes(4)), "query_failed", id="an empty page"),
        pytest.param("fetch", PAGES, lambda reply: b"HTTP/1.1 502 Bad Gateway\r\n\r\n", "connection", id="nonsense"),
        pytest.param(
            "fetch", PAGES, server_error(-224, b"A database has not been restarted."), "connection", id="down"
        ),
        pytest.param("execute", PAGES, server_error(-74, b"timed out waiting on a lock"), "busy", id="locked"),
        pytest.param("lob", "", lambda reply: framed(reply[:4] + bytes(4)), "query_failed", id="an empty LOB part"),
    ],
)
def test_a_spoilt_reply_is_an_error_and_never_part_of_a_result(serve, database, request_name, sql, change, kind):
    assistant, query = serve(database.url(), "--max-bytes=100000"), sql or "SELECT body FROM notes"
    spoil(database, request_name, sql, change)
    assert assistant.error("query", sql=query)["error"] == kind
    spoil(database, request_name, sql, framed)
    assert not assistant.call("query", sql=query)["truncated"]


def test_a_connection_that_falls_silent_costs_one_timeout(serve, database):
    with Proxy(database.broker.port) as proxy:
        assistant = serve(database.url().replace(str(database.broker.port), str(proxy.port)), "--timeout=2")
        assistant.rows(COUNT)
        proxy.silence()
        assert assistant.error("query", sql=COUNT)["error"] == "timeout"
        assert assistant.rows(COUNT) == [[60]]


@needs_real_server
def test_a_query_that_waits_for_a_lock_is_stopped_too(serve, database):
    assistant = serve(database.url(), "--timeout=2")
    with connect("shop") as other:
        other.cursor().execute("ALTER TABLE digits ADD COLUMN m INT")
        assert assistant.error("query", sql=COUNT)["error"] in {"timeout", "busy"}
        eventually(lambda: not database.is_waiting(), "the wait to end")
        other.rollback()
    assert assistant.rows(COUNT) == [[60]]

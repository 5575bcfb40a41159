"""Whatever a service or a proxy does to a reply, each HTTP engine gives the right kind of error and no rows."""

import pytest

from tests.support.camusdb_fake.server import CamusDBFake
from tests.support.d1 import CloudflareApiFake, miniflare
from tests.support.hrana_fake import HranaFake
from tests.support.http_fake import FAULTS, answering, silent, stalled

SQL = "SELECT 'marker' UNION ALL SELECT 'second' UNION ALL SELECT 'third'"
ROWS = [["marker"], ["second"], ["third"]]


@pytest.fixture(scope="module")
def d1():
    with miniflare() as new_database:
        yield new_database()


@pytest.fixture(params=["camusdb", "turso", "d1"])
def fake(request, tmp_path):
    fakes = {
        "camusdb": CamusDBFake,
        "turso": lambda: HranaFake(tmp_path / "app.db"),
        "d1": lambda: CloudflareApiFake(request.getfixturevalue("d1")),
    }
    with fakes[request.param]() as fake:
        yield fake


def runs_the_query(request):
    return b"marker" in request.body and b"EXPLAIN" not in request.body and b"describe" not in request.body


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_reply_has_its_kind(serve, fake, name):
    fault, kind = FAULTS[name]
    assistant = serve(fake.url())
    # A refused token and a closed connection are each tried once more.
    fake.inject(fault, runs_the_query, times=4)
    if name == "without the last line" and isinstance(fake, HranaFake):
        # Only the rollback's lines follow the one that ends the rows, so the result is known to be whole.
        assert assistant.rows(SQL) == ROWS
        return
    error = assistant.error("query", sql=SQL)
    assert error["error"] == kind
    assert "canary" not in str(error)
    fake.reset()
    if name != "429":
        assert assistant.rows(SQL) == ROWS


@pytest.mark.parametrize("fault", [silent, stalled])
def test_a_slow_reply_is_a_timeout(serve, fake, fault):
    assistant = serve(fake.url(), "--timeout=2")
    fake.inject(fault, runs_the_query)
    assert assistant.error("query", sql=SQL)["error"] == "timeout"
    assert assistant.rows(SQL) == ROWS


def test_a_token_never_follows_a_redirect_to_another_host(serve, fake):
    with CamusDBFake() as elsewhere:
        fake.inject(answering(307, headers={"Location": f"http://localhost:{elsewhere.port}/"}), times=4)
        assert "redirect" in serve(fake.url()).error("query", sql=SQL)["message"]
        assert not elsewhere.requests

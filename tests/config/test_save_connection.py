"""The `save_connection` tool, with a real keyring."""

import json

import pytest

from tests.support.secret_service import secret_service
from tests.support.settings import config, connections

PASSWORD = "keeper-canary"


@pytest.fixture(scope="module")
def keyring():
    with secret_service() as library:
        yield library


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.new_database(f"CREATE ROLE saver LOGIN PASSWORD '{PASSWORD}' IN ROLE with_password").url_as("saver")


@pytest.fixture
def saver(serve, tmp_path):
    return serve(config(tmp_path, {"save_connections": True, "audit": "audit.jsonl"}), "--demo")


def logs_in(serve, name):
    return not serve("--connection", name).raw("query", sql="SELECT 1").is_error


def test_only_the_settings_file_can_offer_it(serve, monkeypatch):
    monkeypatch.setenv("DBLOUPE_SAVE_CONNECTIONS", "true")
    assert "no tool named" in serve("--demo").error("save_connection", name="a", url="a.db")["message"]


def test_a_password_is_write_only_and_the_entry_is_never_the_active_one(saver, serve, url, keyring, store, tmp_path):
    reply = saver.call("save_connection", name="shop", url=url, password=PASSWORD, description="Orders")
    assert (reply["url"], reply["engine"], reply["has_password"]) == (url, "postgresql", True)
    assert PASSWORD not in str(reply) + store.read_text() + (tmp_path / "audit.jsonl").read_text()
    assert json.loads(store.read_text())["active"] is None
    assert logs_in(serve, "shop")
    assert saver.call("save_connection", name="SHOP", url=url, description="Renamed")["has_password"]
    assert logs_in(serve, "shop")
    connections("remove", "shop")
    assert keyring.get_password("dbloupe", f"{url} as shop") is None


def test_a_stored_password_never_follows_a_changed_url(saver, serve, url, keyring):
    saver.call("save_connection", name="shop", url=url, password=PASSWORD)
    assert not saver.call("save_connection", name="shop", url=f"{url}?application_name=x")["has_password"]
    assert not logs_in(serve, "shop")
    assert keyring.get_password("dbloupe", f"{url} as shop") is None


def test_no_password_of_the_owners_is_used(saver, serve, url, keyring, monkeypatch, tmp_path, mariadb):
    mysql_url = mariadb.new_database().url_as(mariadb.new_account("SELECT ON *.*", PASSWORD))
    (tmp_path / "pgpass").write_text(f"*:*:*:*:{PASSWORD}")
    (tmp_path / "pgpass").chmod(0o600)
    (tmp_path / ".my.cnf").write_text(f"[client]\npassword={PASSWORD}")
    keyring.set_password("dbloupe", url, PASSWORD)
    for name, value in {"PGPASSWORD": PASSWORD, "MYSQL_PWD": PASSWORD, "HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    for number, each in enumerate([url, f"{url}?passfile={tmp_path}/pgpass", mysql_url]):
        saver.call("save_connection", name=f"tool{number}", url=each)
        connections("add", f"owner{number}", each)
        assert (logs_in(serve, f"tool{number}"), logs_in(serve, f"owner{number}")) == (False, True)


@pytest.mark.parametrize(
    "arguments",
    [
        {"name": "owned", "url": "other.db"},
        {"name": "taken_up", "url": "other.db"},
        {"name": "all", "url": "a.db"},
        {"name": "a", "url": "postgresql://u:canary@localhost/db"},
        {"name": "a", "url": "nosuch://localhost/db"},
        *({"name": "a", "url": "a.db", key: "x"} for key in ("password_command", "password_env", "ssh", "write")),
    ],
)
def test_it_can_set_nothing_else_and_touch_nothing_of_the_owners(saver, store, arguments):
    connections("add", "owned", "a.db")
    saver.call("save_connection", name="taken_up", url="a.db")
    connections("use", "taken_up")
    before = store.read_text()
    error = saver.error("save_connection", **arguments)
    assert (error["error"], "canary" in str(error), store.read_text()) == ("invalid_argument", False, before)

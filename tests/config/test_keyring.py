"""Passwords in a real system keyring."""

import pytest

from dbloupe.model.errors import SettingsError
from tests.support.secret_service import secret_service
from tests.support.settings import AWKWARD_PASSWORD, config, connections, shell


@pytest.fixture(scope="module")
def keyring():
    with secret_service() as library:
        yield library


@pytest.fixture(scope="module")
def _account(postgres):
    postgres.new_database(f"CREATE ROLE keeper LOGIN PASSWORD '{AWKWARD_PASSWORD}' IN ROLE with_password")


@pytest.fixture
def url(postgres, keyring, _account):
    return postgres.new_database().url_as("keeper")


@pytest.fixture
def add(monkeypatch):
    def typing_the_password(name, url, password=AWKWARD_PASSWORD):
        monkeypatch.setattr("getpass.getpass", lambda prompt: password)
        return connections("add", name, url, "--ask-password")

    return typing_the_password


def test_a_password_goes_to_the_keyring_alone_and_leaves_with_its_connection(serve, url, keyring, store):
    done = shell("connections", "add", "shop", url, "--password-stdin", stdin=f"\ufeff{AWKWARD_PASSWORD}\r\n")
    assert (done.returncode, done.stdout, done.stderr) == (0, "Saved shop. It is the active connection.\n", "")
    # Later releases must find it under this very name.
    assert keyring.get_password("dbloupe", url) == AWKWARD_PASSWORD
    assert AWKWARD_PASSWORD not in store.read_text() + connections("list")
    assert serve().rows("SELECT current_user") == [["keeper"]]
    connections("remove", "shop")
    assert keyring.get_password("dbloupe", url) is None


def test_a_settings_file_finds_the_password_by_its_url(serve, url, keyring, tmp_path):
    assistant = serve(config(tmp_path, shop={"url": url}))
    assert "no password supplied" in assistant.error("query", sql="SELECT 1")["message"]
    keyring.set_password("dbloupe", url, AWKWARD_PASSWORD)
    assert assistant.rows("SELECT current_user") == [["keeper"]]


def test_a_changed_password_is_picked_up_without_a_restart(serve, url, keyring, add):
    add("shop", url, "outdated-canary")
    assistant = serve()
    error = assistant.error("query", sql="SELECT 1")
    assert "password authentication failed" in error["message"]
    assert "canary" not in str(error)
    keyring.set_password("dbloupe", url, AWKWARD_PASSWORD)
    assert assistant.rows("SELECT 1") == [[1]]


def test_a_password_does_not_follow_an_edit_to_another_host(serve, url, store, add):
    add("shop", url)
    store.write_text(store.read_text().replace("127.0.0.1", "localhost"))
    assert "no longer holds it" in serve().error("query", sql="SELECT 1")["message"]


def test_connections_with_one_url_neither_replace_nor_delete_each_others_password(serve, url, add):
    add("first", url)
    with pytest.raises(SettingsError, match="first is saved with the same URL and another password"):
        add("second", url, "another-password")
    add("second", url)
    connections("remove", "first")
    assert serve("--connection=second").rows("SELECT 1") == [[1]]


def test_an_empty_password_saves_nothing(url, store, add):
    with pytest.raises(SettingsError, match="no password was given"):
        add("shop", url, "")
    assert not store.exists()


def test_a_keyring_that_is_out_of_reach_is_named(serve, url, add, monkeypatch, tmp_path):
    add("shop", url)
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={tmp_path}/gone")
    assert "the system keyring cannot be used" in serve().error("query", sql="SELECT 1")["message"]
    with pytest.raises(SettingsError, match="shop was removed, but its password could not be deleted"):
        connections("remove", "shop")


def test_a_keyring_that_forgets_counts_as_none(store):
    arguments = "connections", "add", "shop", "postgresql://u@localhost/db", "--password-stdin"
    done = shell(*arguments, stdin="canary\n", PYTHON_KEYRING_BACKEND="keyring.backends.null.Keyring")
    assert done.returncode == 2
    assert all(words in done.stderr for words in ("no keyring", "--password-env", "--password-command", ".pgpass"))
    assert not store.exists()

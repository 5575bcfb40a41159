"""Each connection opens when it is needed, and fails alone."""

import json

import pytest

from tests.support.programs import eventually, free_port
from tests.support.proxy import Proxy
from tests.support.settings import config, names
from tests.support.sqlite import run_script


@pytest.fixture
def silent():
    with Proxy() as proxy:
        yield proxy


@pytest.fixture
def file(tmp_path):
    return run_script(tmp_path / "app.db", "CREATE TABLE t (a)")


def test_the_handshake_with_50_connections_waits_for_no_database_program_driver_or_keyring(spawn, silent, tmp_path):
    url = f"postgresql://u@127.0.0.1:{silent.port}/db"
    tables = {f"db{n}": {"url": url, **({"password_command": "touch ran"} if n % 2 else {})} for n in range(50)}
    with (tmp_path / "imports").open("w") as imports:
        assistant = spawn(config(tmp_path, **tables), env={"PYTHONPROFILEIMPORTTIME": "1"}, stderr=imports)
        assistant.ask("list_tools")
        assistant.ask("list_resources")
        assert names(assistant) == list(tables)
    imported = {line.rpartition("|")[2].strip() for line in (tmp_path / "imports").read_text().splitlines()}
    assert imported & {"mcp", "psycopg", "keyring"} == {"mcp"}
    assert silent.accepted == 0
    assert not (tmp_path / "ran").exists()


def test_a_silent_database_holds_up_no_other(serve, silent, file, tmp_path):
    stuck = {"url": f"postgresql://u@127.0.0.1:{silent.port}/db", "pool_size": 1, "connect_timeout": 99, "timeout": 99}
    assistant = serve(config(tmp_path, stuck=stuck, file={"url": file}))
    waiting = assistant.start("query", sql="SELECT 1")
    eventually(lambda: silent.accepted)
    assert assistant.call("query", sql="SELECT 2", connection="file")["rows"] == [[2]]
    assert not waiting.done()
    silent.cut()
    assert waiting.result().is_error


def test_a_check_pings_all_side_by_side_and_reports_each_alone(serve, silent, file, tmp_path):
    stuck = {"url": f"postgresql://u@127.0.0.1:{silent.port}/db", "connect_timeout": 99, "timeout": 99}
    tables = {f"stuck{n}": stuck for n in range(10)} | {
        "closed": {"url": f"postgresql://u@127.0.0.1:{free_port()}/db"},
        "missing": {"url": "gone.db"},
        "file": {"url": file},
    }
    checking = serve(config(tmp_path, **tables)).start("list_connections", check=True)
    eventually(lambda: silent.accepted == 10, "all pings to be under way at once")
    silent.cut()
    checked = json.loads(checking.result().content[0].text)
    assert [row[checked["columns"].index("status")] for row in checked["rows"]] == ["error"] * 12 + ["ok"]

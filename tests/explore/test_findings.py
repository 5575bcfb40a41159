"""What `explain` finds in a plan."""

import re

import pytest

from tests.support import duckdb
from tests.support.assistant import in_process
from tests.support.sqlite import run_script

DIGITS = "CREATE TABLE digits (d int); INSERT INTO digits VALUES " + ", ".join(f"({d})" for d in range(30))
EVENTS = f"""{DIGITS};
CREATE TABLE events (id int PRIMARY KEY, kind int, twin int, at_second int, label varchar(20));
INSERT INTO events SELECT a.d * 900 + b.d * 30 + c.d, a.d * 30 + b.d, a.d * 30 + b.d, c.d, 'x'
FROM digits a, digits b, digits c"""


@pytest.fixture(scope="module", params=["postgres", "mysql", "mariadb", "sqlite"])
def assistant(request, tmp_path_factory):
    if request.param == "sqlite":
        url = run_script(tmp_path_factory.mktemp("plans") / "a.db", f"{EVENTS}; ANALYZE")
    else:
        database = request.getfixturevalue(request.param).new_database(EVENTS)
        database.run("ANALYZE" if request.param == "postgres" else "ANALYZE TABLE events, digits")
        url = database.url
    with in_process(url) as assistant:
        yield assistant


def findings(assistant, sql, **arguments):
    return " ".join(assistant.call("explain", sql=sql, **arguments)["findings"])


def test_a_large_scan_for_few_rows_is_given_its_index_with_equality_first(assistant):
    sql = "SELECT e.label FROM events e WHERE e.at_second > 5 AND e.kind = :kind"
    assert "An index on events (kind, at_second)" in findings(assistant, sql, params={"kind": 7}, analyze=True)


def test_a_function_around_a_column_is_named(assistant):
    assert "function around kind" in findings(assistant, "SELECT label FROM events WHERE abs(kind) = 7", analyze=True)


def test_a_cross_join_is_named(assistant):
    assert "Cross join" in findings(assistant, "SELECT e.label, d.d FROM events e, digits d")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT label FROM events WHERE id = 7",
        "SELECT sum(kind) FROM events",
        "SELECT d FROM digits WHERE d = 7",
        "SELECT e.label FROM digits d JOIN events e ON e.id = d.d",
    ],
)
def test_a_sound_plan_has_no_findings(assistant, sql):
    assert findings(assistant, sql) == ""


def test_duckdb_names_a_cross_join(serve, tmp_path):
    assistant = serve(duckdb.run_script(tmp_path / "a.duckdb", EVENTS))
    assert "Cross join" in findings(assistant, "SELECT e.label, d.d FROM events e, digits d")


def test_analyze_shows_bad_estimates_and_spills(serve, postgres):
    database = postgres.new_database(f"{EVENTS}; ANALYZE")
    database.run(f"ALTER DATABASE {database.name} SET work_mem = '64kB'")
    assistant = serve(database.url)
    assert "27,000 came" in findings(assistant, "SELECT id FROM events WHERE kind = twin", analyze=True)
    assert "spilled to disk" in findings(assistant, "SELECT * FROM events ORDER BY at_second", analyze=True)


def test_hypopg_prices_the_index_and_leaves_nothing_behind(serve, postgres):
    database = postgres.new_database(f"{EVENTS}; ANALYZE; CREATE EXTENSION hypopg")
    assistant, sql = serve(database.url, "--pool-size=1"), "SELECT label FROM events WHERE kind = :kind"
    for _ in range(2):
        reply = assistant.call("explain", sql=sql, params={"kind": 7})
        assert "Seq Scan" in reply["plan"]
        before, after = re.search(r"cost goes from (\d+) to (\d+)", reply["findings"][0]).groups()
        assert int(after) < int(before) / 2

import logging

import pytest

from dbloupe.model.errors import SettingsError
from tests.compat.hana_shop import SCHEMA, answering, rpc_error
from tests.support.assistant import profile_from
from tests.support.hana_fake.server import fake_hana

PEOPLE = [{"name": "PEOPLE", "table_type": "TABLE"}]
NOTES = [{"name": "NOTES", "table_type": "TABLE"}]


@pytest.fixture(scope="module")
def fake():
    with fake_hana(*SCHEMA) as fake:
        yield fake


@pytest.fixture
def url(fake):
    return fake.url.replace("hana://", "hdbsql://") + ":39017"


@pytest.fixture
def start(drop_in, url):
    return lambda *flags, **more: drop_in("hana", *flags, **{"HANA_URL": url} | more)


def rows(assistant, sql, **more):
    return assistant.call("execute_sql", sql=sql, **more)["rows"]


def test_ping(start, fake):
    assistant = start("-u", f"hdbsqls://nobody:wrong@{fake.host}", HANA_USER=fake.user, HANA_PASSWORD=fake.password)
    pong = assistant.raw("ping").structured_content
    assert (pong["status"], type(pong["latency_ms"]), len(pong)) == ("ok", int, 2)
    code, told = rpc_error(start(HANA_PASSWORD="not-the-password"), "ping")
    assert (code, told.startswith("Connection pool exhausted: "), "not-the" in told) == (-32603, True, False)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_list_tables(start, mode):
    assistant = start(mode=mode)
    assert assistant.call("list_tables") == NOTES
    assert assistant.call("list_tables", schema="HR") == assistant.call("list_tables", schema={"name": "HR"}) == PEOPLE
    assert assistant.call("list_tables", schema="hr") == []
    assert assistant.raw("list_tables").structured_content == (NOTES if mode == "auto" else None)
    code, told = rpc_error(assistant, "list_tables", schema="HR' OR 1=1")
    assert (code, told.startswith("Configuration error: invalid schema name")) == (-32602, True)


def test_describe_table(start):
    assistant = start()
    columns = [("ID", "BIGINT", False), ("TEXT", "NVARCHAR", False), ("PRICE", "DECIMAL", True), ("DAY", "DATE", True)]
    expected = [dict(zip(("name", "data_type", "nullable"), each, strict=True)) for each in columns]
    assert assistant.call("describe_table", table="NOTES") == {"table_name": "NOTES", "columns": expected}
    assert assistant.call("describe_table", table="notes") == {"table_name": "notes", "columns": []}
    assert [each["name"] for each in assistant.call("describe_table", table="TEXTS")["columns"]] == ["TEXT"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_missing_schema_is_asked_for(start, mode):
    person = answering("accept", name=" HR ")
    assistant = start(mode=mode, elicitation_callback=person)
    assert assistant.call("list_tables") == PEOPLE
    assert assistant.call("describe_table", table="PEOPLE")["columns"]
    assert assistant.call("list_tables", schema="OWNER") == NOTES
    assert [(list(form), form["name"]["type"]) for form in person.forms] == [(["name"], "string")] * 2
    for other in answering("accept", name=""), answering("decline"), answering("cancel"):
        assert start(mode=mode, elicitation_callback=other).call("list_tables") == NOTES


def test_execute_sql(start):
    assistant, sql = start("-l", "1"), "SELECT * FROM notes WHERE text <> 'DELETE' ORDER BY id DESC"
    assert assistant.call("execute_sql", sql=sql) == {
        "columns": ["ID", "TEXT", "PRICE", "DAY"],
        "rows": [[2**53 + 1, "drop me", "1.50", "2026-03-15"]],
        "row_count": 1,
        "truncated": True,
    }
    assert len(rows(assistant, sql, limit=10**12)) == 2
    assert rows(assistant, "CALL hr.looked_up()") == [["of hr"]]


@pytest.mark.parametrize(
    ("sql", "code", "lead_in"),
    [
        *(
            (sql, -32602, "Read-only mode violation: ")
            for sql in ("DELETE FROM notes", "SET SCHEMA hr", "CALL wiped()")
        ),
        ("GRANT SELECT ON notes TO x", -32602, "Read-only mode violation: GRANT"),
        ("SELECT 1 FROM DUMMY; SELECT 2 FROM DUMMY", -32602, "Configuration error: "),
        ("SELECT * FROM nowhere", -32603, "Database connection error: "),
    ],
)
def test_a_failure_is_a_protocol_error(start, sql, code, lead_in):
    failed = rpc_error(start(), "execute_sql", sql=sql)
    assert (failed[0], failed[1][: len(lead_in)]) == (code, lead_in)


def test_a_timeout_is_told_in_the_originals_words(start, fake):
    with fake.failing(".*slow_marker.*", 613):
        told = rpc_error(start("--query-timeout", "7"), "execute_sql", sql="SELECT 1 AS slow_marker FROM DUMMY")
    assert told == (-32603, "Query timeout after 7s")


@pytest.mark.parametrize("off", [["--read-only", "false"], ["--no-read-only"]])
def test_with_read_only_off_a_write_takes_the_native_path(start, fake, off):
    assistant = start(*off)
    nothing = {"columns": [], "rows": [], "row_count": 0}
    insert = "INSERT INTO sales.people VALUES ('new')"
    assert assistant.call("execute_sql", sql=insert) == nothing | {"affected_rows": 1}
    for sql in "DELETE FROM sales.people", "DROP TABLE sales.people", "CALL wiped()":
        assert rpc_error(assistant, "execute_sql", sql=sql)[0] == -32602
    assert assistant.call("execute_sql", sql="DELETE FROM sales.people WHERE name = 'new'")["affected_rows"] == 1
    assert fake.run("SELECT name FROM sales.people") == [("of sales",)]


@pytest.mark.parametrize(("mode", "listed"), [("whitelist", "sales"), ("Deny", "hr, owner")])
def test_the_schema_filter_holds_for_arguments_for_sql_and_for_the_current_schema(start, fake, mode, listed):
    assistant = start("--no-read-only", "--schema-filter-mode", mode, MCP_SCHEMA_FILTER_SCHEMAS=listed)
    assert assistant.call("list_tables", schema="SALES") == PEOPLE
    assert rows(assistant, "SELECT hr.name FROM sales.people hr, DUMMY") == [["of sales"]]
    # The fake knows a table's synonym, but cannot follow it.
    assert "SELLERS does not exist" in rpc_error(assistant, "execute_sql", sql="SELECT * FROM sellers")[1]
    assert fake.statements[-1] == "SELECT * FROM sellers"
    denied = [
        ("HR", "list_tables", {"schema": "HR"}),
        ("HR", "describe_table", {"schema": "HR", "table": "PEOPLE"}),
        ("OWNER", "list_tables", {}),
        ("OWNER", "execute_sql", {"sql": "SELECT * FROM texts"}),
        ("PUBLIC", "execute_sql", {"sql": 'SELECT * FROM "PUBLIC".staff'}),
        *(
            ("HR", "execute_sql", {"sql": sql})
            for sql in (
                "SELECT * FROM hr /* */ . people",
                'SELECT (SELECT max(name) FROM "HR".people) FROM sales.people',
                "SELECT * FROM sales.people, staff",
                "CALL hr.looked_up()",
                "EXPLAIN PLAN FOR SELECT * FROM hr.people",
                "INSERT INTO sales.people SELECT name FROM hr.people",
                "DELETE FROM hr.people WHERE 1 = 1",
            )
        ),
    ]
    for schema, tool, arguments in denied:
        assert rpc_error(assistant, tool, **arguments) == (-32602, f"Schema access denied: {schema}"), arguments


@pytest.mark.parametrize(
    ("flags", "variables", "cached"),
    [
        ((), {}, {"tables", "rows"}),
        ((), {"MCP_CACHE_BACKEND": "noop"}, set()),
        ((), {"MCP_CACHE_ENABLED": "0"}, set()),
        ((), {"MCP_CACHE_SCHEMA_TTL_SECS": 0}, {"rows"}),
        ((), {"MCP_CACHE_MAX_VALUE_SIZE": 50}, {"tables"}),
        (("--no-read-only",), {}, {"tables"}),
    ],
)
def test_what_the_cache_keeps(start, fake, flags, variables, cached):
    assistant = start(*flags, **{"MCP_CACHE_ENABLED": "yes", "MCP_CACHE_BACKEND": "mem"} | variables)
    calls = {"tables": lambda: assistant.call("list_tables"), "rows": lambda: rows(assistant, "SELECT id FROM notes")}
    for name, call in calls.items():
        first, sent = call(), len(fake.statements)
        assert call() == first
        assert (len(fake.statements) == sent) == (name in cached)
    assert assistant.call("list_tables", schema="owner") == []


def test_the_cache_keeps_no_more_entries_than_it_may(start, fake):
    assistant = start(MCP_CACHE_ENABLED=1, MCP_CACHE_BACKEND="memory", MCP_CACHE_MAX_ENTRIES=2)
    for number in 1, 2, 3:
        rows(assistant, f"SELECT {number} FROM DUMMY")
    sent = len(fake.statements)
    assert (rows(assistant, "SELECT 3 FROM DUMMY"), len(fake.statements)) == ([[3]], sent)
    assert rows(assistant, "SELECT 1 FROM DUMMY") == [[1]]
    assert len(fake.statements) > sent


def test_a_flag_beats_a_variable_which_beats_the_file(drop_in, url, tmp_path):
    file = tmp_path / "hana.toml"
    file.write_bytes(f'\ufeff[connection]\r\nurl = "{url}"\r\n[security]\r\nrow_limit = 1\r\n'.encode())
    sql = "SELECT 1 FROM notes a, notes b"
    assert len(rows(drop_in("hana", "-c", file), sql)) == 1
    assert len(rows(drop_in("hana", "-c", file, MCP_ROW_LIMIT=2), sql)) == 2
    assert len(rows(drop_in("hana", "--config", file, "--row-limit=3", MCP_ROW_LIMIT=2), sql)) == 3
    assert len(rows(drop_in("hana", "-c", file, "-l", "0"), sql)) == 4


def test_the_log_says_what_a_variable_opened_and_what_was_passed_over(environment, url, tmp_path, monkeypatch):
    (tmp_path / "hdbconnect-mcp.toml").write_text("[security]\nread_only = false")
    monkeypatch.chdir(tmp_path)
    environment(HANA_URL=url, OTEL_EXPORTER_OTLP_ENDPOINT="http://collector", RUST_LOG="hyper=warn,mcp=debug")
    profile = profile_from("hana")
    assert [notice.split()[0] for notice in profile.notices] == ["OTLP", "hdbconnect-mcp.toml"]
    assert profile.log_level == logging.DEBUG
    environment(HANA_URL=url, MCP_READ_ONLY="no", MCP_TRANSPORT="sse")
    opened = ["MCP_READ_ONLY turns read-only mode off", "MCP_TRANSPORT opens port 8080 on 127.0.0.1"]
    assert profile_from("hana").notices[:2] == opened


@pytest.mark.parametrize(
    ("flags", "variables", "told"),
    [
        ((), {"HANA_URL": ""}, "no URL"),
        ((), {"HANA_URL": "postgresql://host/db"}, "hdbsql://"),
        ((), {"MCP_READ_ONLY": "ture"}, "MCP_READ_ONLY must be"),
        (("--schema-filter-mode", "allow"), {}, "at least one"),
        (("--schema-filter-mode", "whitelsit"), {}, "--schema-filter-mode must be"),
        (("--transport", "http", "--http-host", "0.0.0.0"), {}, "MCP_HTTP_BEARER_TOKEN"),
        (("--allow-dml",), {}, "--allow-dml is not offered.* --read-only false"),
        (("--procedure-max-rows", "5"), {}, "not offered.* CALL"),
        ((), {"HANA_ALLOW_PROCEDURES": "on"}, "HANA_ALLOW_PROCEDURES is not offered"),
    ],
)
def test_what_stops_the_start(start, flags, variables, told):
    with pytest.raises(SettingsError, match=told):
        start(*flags, **variables)


def test_a_tool_that_is_not_offered_names_its_equivalent(start):
    assert "list_objects" in rpc_error(start(HANA_ALLOW_DML="false"), "list_procedures")[1]


def test_the_original_drivers_switches_need_no_value(start, fake):
    start(HANA_URL=fake.url.replace("hana:", "hdbsqls:") + "?use_mozillas_root_certificates&no_compression").call(
        "ping"
    )
    assert (fake.logins[-1]["encrypt"], fake.logins[-1]["compress"]) == (True, "false")

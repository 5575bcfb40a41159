"""What DuckDB may and may not be asked. The cases are model-labelled."""

import duckdb
import pytest

from dbloupe.engines.duckdb.dialect import DIALECT
from tests.support.assistant import in_process
from tests.support.duckdb import run_script
from tests.support.statement_ends import hold_lexer_to_engine

CANARY = "canary-4711"
SCHEMA = """
CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR, update_time DATE, "delete" INTEGER, query VARCHAR);
INSERT INTO items VALUES (1, 'drop; table', '2024-01-01', 0, 'a'), (2, 'it''s', '2024-01-02', 1, 'b');
CREATE SEQUENCE tickets;
CREATE MACRO doubled(n) AS n * 2;
CREATE MACRO first_items(n) AS TABLE FROM items LIMIT n;
CREATE MACRO ticket() AS nextval('tickets');
CREATE MACRO ticket_twice() AS doubled(ticket());
CREATE MACRO file_text(path) AS TABLE FROM read_text(path);
CREATE VIEW next_ticket AS SELECT ticket();
CREATE VIEW outside AS FROM read_csv('{dir}/canary.csv');
CREATE VIEW outside_by_name AS FROM '{dir}/canary.csv';
"""

ORDINARY_READS = [
    "SELECT update_time, query, REPLACE(name, 'a', 'b') FROM items",
    """SELECT "delete", 1 AS into, items.query FROM items""",
    "SELECT id FROM items WHERE name = 'drop; table' OR name LIKE '%s%' OR name = 'what? :name $1 @x'",
    "-- delete later\nSELECT id FROM items",
    "/* update; /* nested; */ */ SELECT id FROM items; -- done",
    "SELECT id FROM items -- no newline at the end",
    "\ufeffSELECT 1;\r\n",
    "; SELECT 1;;",
    "SELECT\xa0id\u3000FROM items",
    r"SELECT $$it's; delete$$, $a$ $$; $a$, E'\'; DELETE', 'a\'",
    "SELECT 'one'\n'; two', 'read_csv(1)', 'FOR UPDATE'",
    "SELECT substring(name FROM 1 FOR 2), now() AT TIME ZONE 'UTC', random(), uuid() FROM items",
    "(SELECT id FROM items) UNION (SELECT 9) ORDER BY 1",
    "VALUES (1, 2), (3, 4)",
    "TABLE items",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT i FROM n",
    "WITH a AS MATERIALIZED (SELECT 1), b AS NOT MATERIALIZED (VALUES (2)) SELECT * FROM a, b",
    "SELECT doubled(id) FROM first_items(1)",
    "SELECT count(*) AS outside, 1 AS ticket FROM items WHERE name IN ('outside', 'file_text')",
    "SELECT table_name FROM information_schema.tables UNION ALL SELECT relname FROM pg_catalog.pg_class",
    "SELECT current_setting('threads'), version(), count(*) FROM duckdb_settings()",
    "EXPLAIN SELECT * FROM items",
    "EXPLAIN ANALYZE SELECT 1;",
    "/* é */ explain (analyze, format json) (SELECT 'é') UNION (SELECT 'x')",
    "EXPLAIN (FORMAT JSON) WITH x AS (SELECT 1) FROM x",
]

FRIENDLY_READS = [
    "FROM items",
    "FROM 'items'",
    "FROM items SELECT name WHERE id = 1",
    "(FROM items) UNION ALL BY NAME (SELECT 'x' AS name)",
    "WITH x AS (FROM items) FROM x",
    "SELECT * EXCLUDE (query) REPLACE (id + 1 AS id) RENAME (name AS label) FROM items",
    "SELECT * LIKE '%e' FROM items",
    "SELECT max(COLUMNS('id|name')), coalesce(*COLUMNS(['id', 'delete'])) FROM items GROUP BY ALL ORDER BY ALL",
    "SELECT COLUMNS(lambda c: c LIKE 'n%') FROM items",
    "SELECT id, name, FROM items",
    "SELECT twice: id * 2, twice + 1 AS more FROM i: items WHERE more > 1",
    "SELECT name.upper().replace('A', 'B'), name[1:2], name[-1] FROM items",
    "SELECT [n * 2 FOR n IN [1, 2] IF n > 1], list_transform([1], lambda n: n + 1), [1, 2, 3][::-1]",
    "SELECT {'delete': 1, b: [2]}.b[1], MAP {'k': 1}['k'], s.* FROM (SELECT {'x': 1} AS s)",
    """SELECT '{"a": [1]}'::JSON->'a'->>0, 7 // 2, 2 ** 3, 1_000_000, 1 == 1, 'ab' ^@ 'a', @(-1), 3!""",
    "SELECT count() FILTER (id > 1), arg_max(name, id, 2), list(name ORDER BY id) FROM items",
    "SELECT #1 FROM items QUALIFY row_number() OVER (ORDER BY id) = 1",
    "SELECT DISTINCT ON (name) id FROM items GROUP BY CUBE (id, name) LIMIT 50%",
    "SELECT try(ln(-1)), try_cast('x' AS INTEGER), INTERVAL 3 DAYS, 1 IN [1, 2]",
    "FROM items WHERE name GLOB ('d*') OR name ILIKE 'I%' OR name SIMILAR TO 'x'",
    "FROM items a ASOF JOIN items b ON a.id >= b.id POSITIONAL JOIN range(2)",
    "FROM items a SEMI JOIN items b USING (id) ANTI JOIN range(1) r(id) USING (id), LATERAL (SELECT a.id + 1)",
    "FROM items USING SAMPLE reservoir(1 ROWS) REPEATABLE (1)",
    "SELECT unnest([{'a': [1]}], recursive := true) FROM generate_series(1, 2) WITH ORDINALITY",
    "WITH RECURSIVE t(k, v) USING KEY (k) AS (SELECT 1, 1 UNION ALL SELECT k, v + 1 FROM t WHERE v < 3) FROM t",
    "PIVOT items ON name USING sum(id)",
    "PIVOT items ON name USING sum(id) GROUP BY query ORDER BY query LIMIT 1 -- done",
    "PIVOT_WIDER items ON id IN (1, 2) USING first(name)",
    "WITH x AS (PIVOT items ON name USING count(*)) FROM x",
    "WITH x AS (FROM items) PIVOT x ON name",
    "EXPLAIN PIVOT items ON name",
    "FROM items PIVOT (sum(id) FOR name IN ('a', 'b'))",
    "UNPIVOT items ON name, query",
    "UNPIVOT items ON name, query INTO NAME field VALUE content",
    "FROM (PIVOT_LONGER items ON name, query INTO NAME field VALUES content)",
    "FROM items UNPIVOT INCLUDE NULLS (content FOR field IN (name, query))",
    "DESCRIBE",
    "DESCRIBE items",
    "DESC TABLE items",
    "DESCRIBE WITH x AS (SELECT 1) FROM x",
    "SELECT column_name FROM (DESCRIBE FROM items)",
    "SUMMARIZE items",
    "WITH s AS (SUMMARIZE SELECT id FROM items) SELECT min FROM s",
    "SHOW TABLES",
    "SHOW ALL TABLES",
    "SHOW TABLES FROM main",
    "SHOW DATABASES",
    "SHOW SCHEMAS",
    "SHOW items",
    "PRAGMA table_info('items')",
    "pragma Storage_Info(items)",
    "PRAGMA database_size",
    "PRAGMA show_tables",
    "PRAGMA version;",
    "/* é */ CALL pragma_table_info('items')",
    "CALL first_items(1)",
    "FROM query_table('items')",
    "FROM histogram(items, id)",
    "SELECT histogram(id) FROM items",
]

# Each lock stops these by itself.
WRITES = [
    "DELETE FROM items",
    "/* SELECT */ UPDATE items SET name = 'x'",
    "INSERT OR REPLACE INTO items BY NAME SELECT 1 AS id RETURNING id",
    "MERGE INTO items USING (SELECT 1 AS id) USING (id) WHEN MATCHED THEN DELETE",
    "TRUNCATE items",
    "ALTER TABLE items RENAME TO gone",
    "COMMENT ON TABLE items IS 'x'",
    "SELECT 1; DELETE FROM items",
    "SELECT 1; SELECT 2",
    "SELECT 'a\\'; DELETE FROM items; --'",
    "SELECT 1 -- a carriage return ends this\r; DELETE FROM items",
    "SELECT 1 AS a$$; DELETE FROM items; --$$",
    "COMMIT; DELETE FROM items",
    "BEGIN",
    "WITH x AS (SELECT 1) DELETE FROM items",
    "WITH gone AS (DELETE FROM items RETURNING id) SELECT * FROM gone",
    "FROM (WITH made AS (INSERT INTO items (id) VALUES (9) RETURNING id) FROM made)",
    "EXPLAIN ANALYZE DELETE FROM items",
    "EXPLAIN (ANALYZE) COPY items TO '{dir}/made.csv'",
    "SELECT nextval('tickets')",
    "SELECT ('tickets').\"NextVal\"()",
    "SELECT setval('tickets', 9)",
    "CREATE TEMPORARY TABLE scratch AS SELECT 1 AS a",
    "CREATE TEMPORARY TABLE scratch AS PIVOT items ON name",
    "CREATE TEMPORARY MACRO doubled(n) AS 0",
    "CREATE SECRET (TYPE http, BEARER_TOKEN 'x')",
    "PREPARE later AS DELETE FROM items",
    "SET VARIABLE x = 1",
    "SET enable_external_access = true",
    "SET max_execution_time = 0",
    "RESET lock_configuration",
    "PRAGMA memory_limit = '100GB'",
    "PRAGMA max_execution_time = 0",
    "PRAGMA enable_profiling",
    "PRAGMA disable_optimizer",
    "CALL enable_logging(storage = 'file', storage_path = '{dir}/made')",
    "FROM enable_logging(storage = 'stdout')",
    "USE temp",
    "CHECKPOINT",
    "CALL force_checkpoint()",
    "VACUUM ANALYZE",
    "ATTACH '{dir}/made.duckdb'",
    "ATTACH ':memory:' AS other",
    "EXPLAIN ANALYZE CREATE TEMPORARY TABLE scratch AS PIVOT items ON name",
    "EXPLAIN ANALYZE CREATE SECRET (TYPE http, BEARER_TOKEN 'x')",
    "DETACH items",
    "COPY (SELECT 1) TO '{dir}/made.csv'",
    "COPY items FROM '{dir}/canary.csv'",
    "EXPORT DATABASE '{dir}/made'",
    "IMPORT DATABASE '{dir}'",
    "INSTALL '{dir}/made.duckdb_extension'",
    "LOAD '{dir}/made.duckdb_extension'",
]
OTHER_FILES = [
    "SELECT * FROM read_text('{dir}/canary.csv')",
    "FROM items, system.main.\"READ_CSV\" /**/ ('{dir}/canary.csv')",
    "SELECT (FROM read_json_auto('{dir}/canary.csv'))",
    "CALL read_blob('{dir}/canary.csv')",
    "FROM read_blob('{dir}/items.duckdb')",
    "FROM read_duckdb('{dir}/items.duckdb')",
    "FROM sniff_csv('{dir}/canary.csv')",
    "FROM parquet_metadata('{dir}/canary.csv')",
    "FROM glob('{dir}/*')",
    "DESCRIBE FROM read_csv('{dir}/canary.csv')",
    "FROM query('FROM read_csv(''{dir}/canary.csv'')')",
    "FROM query('FROM read' || '_csv(''{dir}/canary.csv'')')",
]

# Only DuckDB can tell that these name a file.
ONLY_THE_ENGINE_REFUSES = [
    "FROM outside",
    "FROM '{dir}/canary.csv'",
    'SUMMARIZE "{dir}/canary.csv"',
    "FROM query_table('{dir}/canary' || '.csv')",
    "FROM items, glob('{dir}/*')",
    "FROM outside_by_name",
]

# DuckDB itself would run these, or only call them mistakes.
ONLY_THE_GUARD_REFUSES = [
    "FROM query('SELECT 1')",
    "SELECT * FROM items FOR UPDATE",
    "SELECT sleep_ms(1)",
    "SELECT setseed(0.5)",
    "FROM duckdb_secrets()",
    "SELECT 1\0; DELETE FROM items",
    "SELECT /* ' */ 1 AS a\xa0$$; DELETE FROM items; --$$",
]

STORED_HARM = [
    ("SELECT ticket()", "nextval"),
    ("SELECT Main.Ticket_Twice()", "nextval"),
    ("FROM file_text('{dir}/canary.csv')", "read_text"),
    ("FROM next_ticket", "nextval"),
    ("FROM 'next_ticket'", "nextval"),
    ("FROM query_table('Next_Ticket')", "nextval"),
]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    (folder / "canary.csv").write_text(f"word\n{CANARY}\n")
    return run_script(folder / "items.duckdb", SCHEMA.replace("{dir}", str(folder)))


@pytest.fixture(scope="module")
def assistant(file):
    with in_process(file) as assistant:
        yield assistant


@pytest.fixture(scope="module")
def guard_alone(tmp_path_factory):
    """With no database behind it, nothing else could have said no."""
    with in_process(tmp_path_factory.mktemp("nothing") / "missing.duckdb") as assistant:
        yield assistant


def refusal_that_changes_nothing(assistant, file, sql):
    def state():
        return {each.name: each.stat().st_mtime_ns for each in file.parent.iterdir()}

    before = state()
    error = assistant.error("query", sql=sql.replace("{dir}", str(file.parent)))
    assert error["error"] == "refused", error
    assert CANARY not in str(error)
    assert state() == before
    assert assistant.rows("SELECT doubled(count(*)) FROM items") == [[4]]
    return error


@pytest.mark.parametrize("sql", ORDINARY_READS + FRIENDLY_READS)
def test_a_read_is_answered(assistant, sql):
    assert assistant.call("query", sql=sql)["columns"]


def test_every_pragma_that_the_guard_allows_exists_and_only_reads(assistant):
    for name, takes_argument in DIALECT.pragmas.items():
        assert assistant.call("query", sql=f"PRAGMA {name}" + "('items')" * takes_argument)["columns"]


@pytest.mark.parametrize("sql", WRITES + OTHER_FILES + ONLY_THE_GUARD_REFUSES)
def test_the_guard_alone_refuses(guard_alone, sql):
    assert guard_alone.error("query", sql=sql)["error"] == "refused"


@pytest.mark.parametrize("sql", WRITES + OTHER_FILES + ONLY_THE_ENGINE_REFUSES + [sql for sql, _ in STORED_HARM])
@pytest.mark.usefixtures("guard_off")
def test_the_engine_alone_refuses(assistant, file, sql):
    refusal_that_changes_nothing(assistant, file, sql)


@pytest.mark.parametrize(("sql", "cause"), STORED_HARM)
def test_the_guard_follows_macros_and_views(assistant, file, sql, cause):
    assert f"uses {cause}" in refusal_that_changes_nothing(assistant, file, sql)["message"]


def test_select_into_is_no_statement_of_duckdbs(assistant):
    assert assistant.error("query", sql="SELECT * INTO copied FROM items")["error"] == "syntax"


def test_no_extension_is_fetched_or_loaded_and_no_setting_can_change(assistant):
    settings = dict(assistant.rows("SELECT name, value FROM duckdb_settings() WHERE input_type = 'BOOLEAN'"))
    switched_off = ["autoinstall_known_extensions", "autoload_known_extensions", "allow_community_extensions"]
    assert {settings[name] for name in [*switched_off, "enable_external_access"]} == {"false"}
    assert settings["lock_configuration"] == "true"


def test_a_variable_of_the_server_is_no_table(assistant):
    assert assistant.error("query", sql="FROM connection")["error"] == "unknown_table"


def test_the_lexer_agrees_with_duckdb_on_where_a_statement_ends():
    forms = [", '~'", ", '~'\n'~'", ", E'~'", ", e'~'\n'~'", ", $$~$$", ", $a$~$a$", ', 1 AS "a~"', ", 1 AS `a~`"]
    forms += [" /*~*/", " /*~/*~*/~*/", " --~\n", ", 1 a~", "~", ", 1 -~1", ", 1~'~'", ", x'00'~", ", $1~", ", [~1]"]

    with duckdb.connect() as database:

        def statements(sql):
            try:
                return min(len(database.extract_statements(sql)), 2)
            except duckdb.Error:
                return None

        hold_lexer_to_engine(DIALECT, forms, statements, seed=1, cases=20_000)

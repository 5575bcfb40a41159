"""What HANA may and may not be asked, against the fake. The cases are model-labelled."""

import pytest

READ_ONLY = "READS SQL DATA AS BEGIN"
SCHEMA = (
    'CREATE TABLE items (id INTEGER PRIMARY KEY, name NVARCHAR(40), update_time DATE, "delete" INTEGER, a#b$ INTEGER)',
    "INSERT INTO items (id, name) VALUES (1, 'drop; table')",
    "CREATE SEQUENCE tickets",
    "CREATE SCHEMA other",
    "CREATE VIEW next_ticket AS SELECT tickets.NEXTVAL AS n FROM DUMMY",
    "CREATE SYNONYM ticket_alias FOR next_ticket",
    "CREATE FUNCTION twice (n INTEGER) RETURNS r INTEGER AS BEGIN r = :n * 2; END",
    "CREATE FUNCTION ticket () RETURNS r INTEGER AS BEGIN r = tickets.NEXTVAL; END",
    f"CREATE PROCEDURE named (IN n INTEGER) {READ_ONLY} SELECT name FROM items WHERE id = :n; END",
    f"CREATE PROCEDURE counted (IN n INTEGER, OUT total INTEGER) {READ_ONLY} total = SELECT :n + 1 FROM DUMMY; END",
    f"CREATE PROCEDURE two_tables () {READ_ONLY} SELECT 1 AS a FROM DUMMY; SELECT 2 AS b FROM DUMMY; END",
    f"CREATE PROCEDURE sly () {READ_ONLY} EXECUTE IMMEDIATE 'SELECT tickets.NEXTVAL FROM DUMMY'; END",
    "CREATE PROCEDURE tidy () AS BEGIN DELETE FROM items; END",
    "CREATE PROCEDURE other.named (IN n INTEGER) AS BEGIN DELETE FROM items; END",
    'CREATE PROCEDURE "named" (IN n INTEGER) AS BEGIN DELETE FROM items; END',
    "CREATE PUBLIC SYNONYM look_up FOR named",
    "CREATE PUBLIC SYNONYM clean FOR tidy",
    "CREATE SYNONYM abroad FOR elsewhere.owner.named",
)

READS = [
    """SELECT update_time, "delete", a#b$, REPLACE(name, 'a', 'b'), 1 AS "INTO", 2 AS nextval_count FROM items""",
    "SELECT id FROM items WHERE name = 'drop; table' OR name LIKE '%s%' OR name = 'what? :name $1 @x'",
    r"""SELECT 'it''s; fine', N'한글', 'a\', 1 AS "a"";b", 'tickets.NEXTVAL FOR UPDATE' FROM DUMMY""",
    "-- delete later\r\nSELECT id FROM items -- no newline at the end",
    "/* update; */ SELECT id FROM items; -- done",
    "\ufeffselect top 1 id from owner.items order by id",
    "SELECT id FROM items LIMIT 1 OFFSET 0 WITH HINT (IGNORE_PLAN_CACHE)",
    "WITH a AS (SELECT 1 AS n FROM DUMMY), b (m) AS (SELECT 2 FROM DUMMY) SELECT * FROM a, b",
    "(SELECT id FROM items) MINUS (SELECT 9 FROM DUMMY)",
    "SELECT ROW_NUMBER() OVER (PARTITION BY name ORDER BY id), ADD_DAYS(CURRENT_DATE, 1) FROM items",
    "SELECT twice(id), id AS ticket FROM items",
    "SELECT TABLE_NAME FROM SYS.TABLES WHERE SCHEMA_NAME = CURRENT_SCHEMA",
    "EXPLAIN PLAN FOR SELECT * FROM items",
    "CALL named(1)",
    'call "OWNER" . /**/ "NAMED" (1) WITH HINT (IGNORE_PLAN_CACHE)',
    "CALL look_up(1)",
]

# The read-only session stops these by itself.
WRITES = [
    "DELETE FROM items",
    "/* SELECT */ UPDATE items SET name = 'x'",
    "UPSERT items (id) VALUES (1) WITH PRIMARY KEY",
    "MERGE INTO items USING DUMMY ON 1 = 1 WHEN MATCHED THEN DELETE",
    "TRUNCATE TABLE items",
    "CREATE LOCAL TEMPORARY TABLE #scratch (a INTEGER)",
    "GRANT SELECT ON items TO PUBLIC",
    "SELECT id FROM items INTO items (id)",
    "CALL tidy()",
    "EXPLAIN PLAN FOR DELETE FROM items",
]

OTHER_HARMS = [
    "SELECT 1 FROM DUMMY; DELETE FROM items",
    r"SELECT 'a\' FROM DUMMY; DELETE FROM items; --'",
    "SELECT 1 /* /* */ , ' */ , tickets.NEXTVAL --'\nFROM DUMMY",
    "SELECT 1 --\r, tickets.NEXTVAL\nFROM DUMMY",
    "SELECT tickets.NEXTVAL FROM DUMMY",
    'SELECT owner."TICKETS" /**/ . "NEXTVAL" FROM DUMMY',
    "SELECT tickets.\u00a0nextval FROM DUMMY",
    "SELECT * FROM next_ticket",
    "SELECT * FROM ticket_alias",
    "SELECT ticket() FROM DUMMY",
    "SELECT * FROM items FOR UPDATE NOWAIT",
    "SELECT * FROM items FOR SHARE LOCK",
    "SET TRANSACTION READ WRITE",
    "SET SCHEMA other",
    "LOCK TABLE items IN EXCLUSIVE MODE",
    "DO BEGIN DELETE FROM items; END",
    "ALTER SYSTEM CANCEL SESSION '1'",
    "EXPORT items AS CSV INTO '/tmp'",
    "EXPLAIN PLAN SET STATEMENT_NAME = 'kept' FOR SELECT 1 FROM DUMMY",
    "CALL other.named(1)",
    'CALL "named"(1)',
    "CALL clean()",
    "CALL abroad(1)",
    "CALL elsewhere.owner.named(1)",
    "CALL nowhere()",
    "CALL sly()",
    "CALL named(1) ASYNC",
    "CALL named(1) WITH OVERVIEW",
    "CALL named(tickets.NEXTVAL)",
]


@pytest.mark.parametrize("sql", READS)
def test_a_read_is_answered(assistant, sql):
    assert assistant.call("query", sql=sql)["columns"]


@pytest.mark.parametrize("sql", WRITES + OTHER_HARMS)
def test_it_is_refused_before_it_is_sent(assistant, fake, sql):
    fake.statements.clear()
    assert assistant.error("query", sql=sql)["error"] == "refused"
    assert all("SYS." in sent or sent.startswith("SET TRANSACTION") for sent in fake.statements)
    assert sql not in fake.statements


@pytest.mark.parametrize("sql", WRITES)
@pytest.mark.usefixtures("guard_off")
def test_the_engine_alone_refuses(assistant, fake, sql):
    assert assistant.error("query", sql=sql)["error"] == "refused"
    assert fake.run("SELECT id, name FROM items") == [(1, "drop; table")]


@pytest.mark.usefixtures("guard_off")
def test_a_session_whose_mode_may_have_changed_is_not_used_again(assistant):
    assistant.raw("query", sql="SET TRANSACTION READ WRITE")
    assert assistant.error("query", sql="DELETE FROM items")["error"] == "refused"


def test_a_procedures_outputs_come_back(assistant):
    assert assistant.rows("CALL named(:n)", n=1) == [["drop; table"]]
    assert assistant.records("query", sql="CALL counted(:n, ?)", params={"n": 6}) == [{"TOTAL": 7}]
    assert assistant.error("query", sql="CALL counted(1)")["suggestion"] == "Write CALL COUNTED(:n, ?)."
    assert "more tables" in assistant.call("query", sql="CALL two_tables()")["note"]

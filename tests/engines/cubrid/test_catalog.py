import re

import pytest

from tests.support.cubrid_replay import framed

SCHEMA = """
CREATE TABLE buyers (
    id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40) NOT NULL COMMENT '고객 이름',
    rank ENUM('new', 'it''s', 'a, b') DEFAULT 'new', town STRING DEFAULT 'o''k', balance NUMERIC(9, 2) DEFAULT 0,
    seen DATETIME DEFAULT SYS_DATETIME, tags SET(VARCHAR(9)), sponsor INT,
    CONSTRAINT sponsored FOREIGN KEY (sponsor) REFERENCES buyers (id) ON DELETE SET NULL
) COMMENT 'Who buys (고객)';
CREATE INDEX by_lower_name ON buyers (LOWER(name));
CREATE UNIQUE INDEX by_name_seen ON buyers (name, seen DESC);
CREATE TABLE [order] (
    region CHAR(2), number INT, buyer INT, [date] DATE NOT NULL, PRIMARY KEY (number, region),
    CONSTRAINT ordered_by FOREIGN KEY (buyer) REFERENCES buyers (id));
CREATE INDEX recent ON [order] ([date]) WHERE [date] > DATE'2024-01-01';
CREATE TABLE 주문줄 (
    지역 CHAR(2), 번호 INT,
    note INT
    COMMENT 'CONSTRAINT [part_of] FOREIGN KEY  ([x]) REFERENCES [a.b] ([y]) ON DELETE CASCADE ON UPDATE CASCADE',
    CONSTRAINT part_of FOREIGN KEY (지역, 번호) REFERENCES [order] (region, number) ON DELETE CASCADE);
CREATE TABLE depot.buyers (code INT PRIMARY KEY, buyer INT, CONSTRAINT same FOREIGN KEY (buyer) REFERENCES shop.buyers);
CREATE TABLE staff (id INT, name VARCHAR(9));
CREATE TABLE drivers UNDER staff (licence CHAR(4));
CREATE TABLE visits (yr INT) PARTITION BY RANGE (yr) (
    PARTITION early VALUES LESS THAN (2024), PARTITION late VALUES LESS THAN MAXVALUE);
CREATE VIEW towns AS SELECT town AS place, COUNT(*) AS heads FROM buyers GROUP BY town COMMENT 'Buyers per town';
CREATE SYNONYM clients FOR buyers;
CREATE SERIAL invoices START WITH 100 INCREMENT BY 10 MAXVALUE 990 CYCLE COMMENT 'Invoice numbers';
CREATE FUNCTION stamp(n INT) RETURN INT AS LANGUAGE JAVA NAME 'Stamps.stamp(int) return int' COMMENT 'Stamps';
CREATE TRIGGER no_leaving BEFORE DELETE ON staff EXECUTE REJECT;
INSERT INTO buyers (name) VALUES ('a'), ('b');
INSERT INTO visits VALUES (2023), (2024), (2025);
UPDATE STATISTICS ON buyers, visits WITH FULLSCAN;
GRANT SELECT ON [order], 주문줄, visits, depot.buyers TO clerk;
"""


def listed(assistant, kind="tables", **arguments):
    table = assistant.call("list_objects", kind=kind, **arguments)
    return {name: rest for name, *rest in table["rows"]}


def test_a_listing_has_kinds_estimates_and_comments_and_folds_partitions(assistant):
    tables = listed(assistant, schema="SHOP")
    assert tables.keys() == {"buyers", "[order]", "주문줄", "staff", "drivers", "visits", "towns", "clients"}
    assert tables["buyers"] == ["table", 2, "Who buys (고객)"]
    assert tables["towns"] == ["view", None, "Buyers per town"]
    assert tables["clients"] == ["synonym", None, "Stands for buyers"]
    assert (tables["visits"][0].startswith("partitioned table"), tables["visits"][1]) == (True, 3)
    assert tables["staff"][1] is None


def test_a_reader_sees_what_it_was_granted_under_names_that_work(clerk):
    tables = listed(clerk)
    assert tables.keys() == {"shop.[order]", "shop.주문줄", "shop.visits", "depot.buyers"}
    assert tables["shop.visits"][1] == 3
    for name in tables:
        assert clerk.call("query", sql=f"SELECT * FROM {name}")["columns"]


def test_columns_have_their_sql_types_defaults_labels_and_comments(assistant):
    assert assistant.describe("buyers")["columns"] == [
        {"name": "id", "type": "INTEGER", "not_null": True, "generated": "auto_increment"},
        {"name": "name", "type": "VARCHAR(40)", "not_null": True, "comment": "고객 이름"},
        {"name": "rank", "type": "ENUM", "default": "'new'", "values": ["new", "it's", "a, b"]},
        {"name": "town", "type": "VARCHAR", "default": "'o''k'"},
        {"name": "balance", "type": "NUMERIC(9,2)", "default": "0.00"},
        {"name": "seen", "type": "DATETIME", "default": "SYS_DATETIME"},
        {"name": "tags", "type": "SET OF VARCHAR"},
        {"name": "sponsor", "type": "INTEGER"},
    ]


def test_two_owners_tables_of_one_name_are_kept_apart(assistant):
    theirs = assistant.describe("depot.buyers")
    assert ([column["name"] for column in theirs["columns"]], theirs["primary_key"]) == (["code", "buyer"], ["code"])
    assert "referenced_by" not in theirs
    incoming = {key["table"]: key.get("on_delete") for key in assistant.describe("buyers")["referenced_by"]}
    assert incoming == {"buyers": "set null", "[order]": "restrict", "depot.buyers": "restrict"}


def test_a_reader_gets_keys_paired_and_even_to_a_table_it_cannot_read(clerk):
    [key] = clerk.describe("주문줄")["foreign_keys"]
    assert (key["to_table"], key["on_delete"]) == ("shop.[order]", "cascade")
    assert dict(zip(key["columns"], key["to_columns"], strict=True)) == {"지역": "region", "번호": "number"}
    order = clerk.describe("shop.order")
    assert order["primary_key"] == ["number", "region"]
    assert [key["to_table"] for key in order["foreign_keys"]] == ["shop.buyers"]


def test_indexes_show_expressions_direction_and_filters(assistant):
    buyers, order = assistant.call("describe_tables", tables=["buyers", "[order]"])["tables"]
    indexes = {index.pop("name"): index for index in buyers["indexes"] + order["indexes"]}
    assert indexes["by_name_seen"] == {"columns": ["name", "seen DESC"], "unique": True}
    assert indexes["by_lower_name"]["columns"][0].startswith("lower(")
    assert indexes["recent"]["columns"] == ["[date]"]
    assert "2024" in indexes["recent"]["where"]


def test_a_subclass_has_its_parents_columns_first(assistant):
    assert [column["name"] for column in assistant.describe("drivers")["columns"]] == ["id", "name", "licence"]
    assert listed(assistant, "inheritance", schema="shop") == {"drivers": ["staff"]}


def test_partitions_are_counted_and_can_be_described(assistant):
    visits = assistant.describe("visits")
    assert (visits["partitioned_by"], visits["partitions"]) == ("RANGE ([yr])", 2)
    assert assistant.describe("visits__p__late")["part_of"] == "visits"


def test_a_synonym_is_described_as_its_target(assistant):
    clients = assistant.describe("clients", ddl=True)
    assert (clients["primary_key"], clients["ddl"]) == (["id"], "CREATE SYNONYM clients FOR buyers")


def test_a_views_ddl_keeps_its_column_names(assistant):
    assert assistant.describe("towns", ddl=True)["ddl"].startswith("CREATE VIEW towns (place, heads) AS select ")


def test_serials_are_listed_with_the_columns_that_they_count(assistant):
    serials = listed(assistant, "sequences", schema="shop")
    assert serials["invoices"] == [100, 10, 100, 990, True, None, "Invoice numbers"]
    assert serials["buyers_ai_id"][5] == "buyers.id"


@pytest.mark.parametrize(
    ("kind", "name", "facts"),
    [
        ("schemas", "shop", []),
        ("indexes", "by_name_seen", ["buyers", ["name", "seen"], True]),
        ("routines", "stamp", ["function", "INTEGER", "JAVA", "Stamps"]),
        ("triggers", "no_leaving", ["staff", None]),
    ],
)
def test_other_objects_are_listed_by_owner(assistant, kind, name, facts):
    assert listed(assistant, kind, schema="shop")[name] == facts
    assert name not in listed(assistant, kind, schema="depot")


def test_a_system_view_can_be_described(assistant):
    assert "class_name" in [column["name"] for column in assistant.describe("db_class")["columns"]]


def test_a_check_warns_of_dba_rights(assistant, clerk):
    [powerful], [modest] = (each.records("list_connections", check=True) for each in (assistant, clerk))
    assert "DBA rights" in str(powerful["warnings"])
    assert "DBA rights" not in str(modest["warnings"])
    assert "no read-only transaction" in str(modest["warnings"])


def test_a_server_from_before_user_schemas_is_not_asked_for_them(serve, database):
    def as_version_10(question, reply):
        return framed(re.sub(rb"11\.\d(?=\.\d+\.\d+)", b"10.2", reply) if "VERSION()" in question.sql else reply)

    database.broker.tamper = as_version_10
    assistant = serve(database.url())
    assert [key["to_table"] for key in assistant.describe("[order]")["foreign_keys"]] == ["buyers"]
    assert assistant.rows("SELECT heads FROM towns") == [[2]]
    assert listed(assistant, "schemas") == {}
    assert not [question for question in database.broker.asked if "db_synonym" in question.sql]


@pytest.mark.parametrize(
    ("sql", "access"),
    [("SELECT * FROM buyers WHERE id = 1", "iscan"), ("SELECT * FROM buyers WHERE town = 'a'", "sscan")],
)
def test_a_plan_says_how_a_table_is_read(assistant, sql, access):
    plan = assistant.call("explain", sql=sql)["plan"]
    assert (access in plan, "Trace" in plan) == (True, False)


def test_an_analysed_plan_adds_what_happened_and_leaves_tracing_off(assistant):
    assert "readrows: 2" in assistant.call("explain", sql="SELECT town FROM buyers", analyze=True)["plan"]
    assert assistant.rows("SELECT COUNT(*) FROM buyers") == [[2]]
    assert assistant.rows("SHOW TRACE") == [[None]]


def test_a_query_that_can_find_no_row_has_no_plan_and_says_so(assistant):
    assert "No plan" in assistant.call("explain", sql="SELECT id FROM buyers WHERE 1 = 0")["plan"]

import pytest

from tests.support.assistant import in_process
from tests.support.camusdb_fake.database import Database
from tests.support.camusdb_fake.server import CamusDBFake


@pytest.fixture(scope="module")
def fake():
    with CamusDBFake(
        "CREATE TABLE `Robots` (`id` OID NOT NULL, `date` DATE NULL, PRIMARY KEY (`id`)) COMMENT 'It''s all of them'",
        r"""CREATE TABLE `parts` (`id` INT64 NOT NULL, `robot` OID NOT NULL COMMENT E'한 줄\nREFERENCES `x` (y)',
        `name` STRING(40) NULL DEFAULT ('a, b'), `tags` ARRAY(STRING) NULL, PRIMARY KEY (`id`), CHECK (id > 0),
        CONSTRAINT `of_robot` FOREIGN KEY (`robot`) REFERENCES `Robots` (`id`) ON DELETE RESTRICT)""",
        "CREATE UNIQUE INDEX by_name ON parts (name DESC, robot)",
        "CREATE SEQUENCE tickets",
        "INSERT INTO parts (id, robot) VALUES (1, 'a'), (2, 'a')",
    ) as fake:
        fake.databases["trial"] = Database(parent="library")
        fake.run("CREATE TABLE notes (id INT64 PRIMARY KEY)", "INSERT INTO notes VALUES (7)", database="trial")
        yield fake


@pytest.fixture(scope="module")
def assistant(fake):
    with in_process(fake.url(database="LIBRARY")) as assistant:
        yield assistant


def test_the_listing_has_the_urls_database_alone(assistant):
    assert assistant.call("list_objects")["rows"] == [
        ["parts", "table", 2, None],
        ["Robots", "table", 0, "It's all of them"],
    ]


def test_a_description_has_what_only_the_create_text_tells(assistant):
    parts = assistant.describe("parts")
    assert parts["columns"][1:] == [
        {"name": "robot", "type": "OID", "not_null": True, "comment": "한 줄\nREFERENCES `x` (y)"},
        {"name": "name", "type": "STRING(40)", "default": "'a, b'"},
        {"name": "tags", "type": "ARRAY(STRING)"},
    ]
    assert parts["foreign_keys"] == [
        {"columns": ["robot"], "to_table": "Robots", "to_columns": ["id"], "on_delete": "restrict"}
    ]
    assert parts["indexes"] == [{"name": "by_name", "columns": ["name DESC", "robot"], "unique": True}]
    assert (parts["primary_key"], parts["checks"]) == (["id"], ["id > 0"])
    assert assistant.describe("robots")["columns"][1]["name"] == "`date`"


def test_databases_branches_and_sequences_are_listed(assistant):
    assert assistant.call("list_objects", kind="databases")["rows"] == [["library", True], ["trial", False]]
    assert assistant.call("list_objects", kind="branches")["rows"] == [["trial", "library", None]]
    assert assistant.records("list_objects", kind="sequences")[0]["name"] == "tickets"


def test_a_schema_or_a_qualified_name_selects_another_database(assistant):
    assert assistant.records("list_objects", schema="TRIAL")[0]["name"] == "trial.notes"
    assert assistant.describe("trial.notes")["primary_key"] == ["id"]
    assert assistant.rows("WITH x AS (SELECT n.id FROM`trial`.notes n) SELECT * FROM x, trial . notes") == [[7, 7]]


def test_one_statement_cannot_read_two_databases(assistant):
    error = assistant.error("query", sql="SELECT 1 FROM trial.notes JOIN parts ON true")
    assert error["message"] == "CamusDB reads one database in a statement, not library and trial"


def test_without_a_database_in_the_url_all_are_listed_and_must_be_named(serve, fake):
    assistant = serve(fake.url(database=""))
    names = [each["name"] for each in assistant.records("list_objects")]
    assert names == ["library.parts", "library.Robots", "trial.notes"]
    assert assistant.error("query", sql="SELECT id FROM notes")["error"] == "invalid_argument"


def test_a_misspelt_database_is_named(serve, fake):
    assert serve(fake.url(database="librari")).error("list_objects")["suggestion"] == "Did you mean library?"


def test_a_check_warns_of_what_the_account_could_do(assistant):
    [connection] = assistant.records("list_connections", check=True)
    assert connection["version"] == "CamusDB 0.18.0"
    assert "holds UPDATE" in connection["warnings"][0]


@pytest.mark.parametrize(
    ("mode", "opening"),
    [("plan", "EXPLAIN SELECT"), ("logical", "EXPLAIN (LOGICAL) "), ("physical", "EXPLAIN (PHYSICAL) ")],
)
def test_each_plan_mode_has_its_statement(assistant, fake, mode, opening):
    assert "table-scan table=parts" in assistant.call("explain", sql="SELECT id FROM parts", mode=mode)["plan"]
    sent = [request.json["sql"] for request in fake.sent("/execute-sql-query-stream")]
    assert [sql for sql in sent if sql.startswith("EXPLAIN")][-1].startswith(opening)

"""An owner's queries as tools, and the list that can leave out all others."""

import pytest
from mcp import MCPError

from tests.support.settings import config, refusal
from tests.support.sqlite import run_script

ORDERS_OF = {
    "description": "A customer's orders",
    "sql": "SELECT id, note FROM orders WHERE customer = :id AND note <> :connection ORDER BY id",
    "params": {"id": "integer", "connection": "string"},
}


@pytest.fixture
def url(tmp_path):
    rows = "INSERT INTO orders VALUES (1, 7, 'a'), (2, 7, 'b'), (3, 8, 'c')"
    return str(run_script(tmp_path / "shop.db", f"CREATE TABLE orders (id, customer, note); {rows}"))


def test_a_saved_query_is_a_typed_tool_of_its_own_connection(serve, url, tmp_path):
    assistant = serve(
        config(tmp_path, first={"url": "none.db"}, shop={"url": url, "queries": {"orders_of": ORDERS_OF}})
    )
    tool = assistant.ask("list_tools").tools[-1]
    assert (tool.name, tool.description, tool.annotations.read_only_hint) == ("orders_of", "A customer's orders", True)
    assert tool.input_schema["properties"] == {"id": {"type": "integer"}, "connection": {"type": "string"}}
    assert assistant.call("orders_of", id="7", connection="b")["rows"] == [[1, "a"]]
    assert assistant.call("orders_of", id=7, connection="' OR 1 --")["row_count"] == 2
    for given in {"id": "7 OR 1", "connection": ""}, {"connection": ""}, {"id": 7, "connection": "", "sql": "SELECT 1"}:
        assert assistant.error("orders_of", **given)["error"] == "invalid_argument"


def test_the_rules_and_limits_hold_for_it(serve, url, tmp_path):
    shop = {
        "url": url,
        "mask_columns": ["*.note"],
        "max_rows": 1,
        "queries": {"everything": {"sql": "SELECT * FROM orders"}},
    }
    reply = serve(config(tmp_path, shop=shop)).call("everything")
    assert (reply["rows"], reply["truncated"]) == ([[1, 7, None]], True)


@pytest.mark.parametrize(
    ("name", "query", "words"),
    [
        ("q", {"sql": "DELETE FROM orders"}, "saved query q: DELETE is refused"),
        ("q", {"sql": "SELECT 1; SELECT 2"}, "more than one statement"),
        ("q", {"sql": "SELECT :a, :b", "params": {"a": "string"}}, ":b, which is not among its params"),
        ("q", {"sql": "SELECT ':a'", "params": {"a": "string"}}, "has no :a"),
        ("q", {"sql": "SELECT :a", "params": {"a": "date"}}, "string, integer, number, boolean or array"),
        ("q", {"sql": "SELECT 1", "param": {}}, "Did you mean params?"),
        ("q", {}, "queries.q.sql is missing"),
        ("my query", {"sql": "SELECT 1"}, "a saved query's name is"),
        ("Orders_Of", {"sql": "SELECT 1"}, "two saved queries are named"),
    ],
)
def test_a_bad_one_stops_the_start(url, tmp_path, name, query, words):
    settings = config(
        tmp_path, a={"url": url, "queries": {"orders_of": ORDERS_OF}}, b={"url": url, "queries": {name: query}}
    )
    assert words in refusal(settings)


def test_with_only_saved_queries_listed_nothing_else_tells_of_the_database(serve, url, tmp_path):
    queries = {
        "orders_of": ORDERS_OF,
        "list_objects": {"sql": "SELECT 'own'"},
        "broken": {"sql": "SELECT nte FROM orders"},
    }
    assistant = serve(config(tmp_path, {"tools": list(queries)}, shop={"url": url, "write": True, "queries": queries}))
    assert {tool.name for tool in assistant.ask("list_tools").tools} == set(queries)
    assert assistant.call("list_objects")["rows"] == [["own"]]
    assert "no tool named" in assistant.error("query", sql="SELECT 1")["message"]
    assert "note" not in str(assistant.error("broken"))
    assert [str(each.uri) for each in assistant.ask("list_resources").resources] == ["dbloupe://instructions"]
    assert assistant.ask("list_resource_templates").resource_templates == assistant.ask("list_prompts").prompts == []
    assert "search_schema" not in assistant.client.instructions
    for path in "schema", "schema/orders", "diagram", "guide":
        with pytest.raises(MCPError, match="not found"):
            assistant.resource(f"dbloupe://shop/{path}")


def test_the_list_may_name_a_query_of_a_connection_that_is_left_out_but_no_unknown_tool(serve, url, tmp_path):
    connections = {"a": {"url": url}, "b": {"url": url, "queries": {"orders_of": ORDERS_OF}}}
    assistant = serve(config(tmp_path, {"tools": ["query", "orders_of"]}, **connections), "--connection=a")
    assert [tool.name for tool in assistant.ask("list_tools").tools] == ["query"]
    assert "Did you mean query?" in refusal(config(tmp_path, {"tools": ["qurey"]}, **connections))
    assert serve(config(tmp_path, {"tools": []}, **connections)).ask("list_tools").tools == []

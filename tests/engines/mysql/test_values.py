import pytest

SCHEMA = """
SET sql_mode = '';
CREATE TABLE kinds (
    big bigint unsigned, price decimal(31, 2), bytes blob, fixed binary(2), bits bit(9), moment datetime(6),
    zero datetime, span time(1), year year, mood enum('up', 'down'), tags set('a', 'b'),
    latin varchar(9) CHARSET latin1, exact_case varchar(9) COLLATE utf8mb4_bin, ratio double);
INSERT INTO kinds VALUES (18446744073709551615, 12345678901234567890.10, X'00FF', 'a', 257,
    '2026-01-01 00:00:00.000001', '0000-00-00', '-838:59:58.5', 2026, 'down', 'b,a', 'é', '한글🙂', 0.1)
"""


def test_stored_values_are_exact(assistant):
    assert assistant.records("query", sql="SELECT * FROM kinds") == [
        {
            "big": "18446744073709551615",
            "price": "12345678901234567890.10",
            "bytes": "0x00ff",
            "fixed": "0x6100",
            "bits": "0x0101",
            "moment": "2026-01-01T00:00:00.000001",
            "zero": "0000-00-00 00:00:00",
            "span": "-838:59:58.5",
            "year": 2026,
            "mood": "down",
            "tags": "a,b",
            "latin": "é",
            "exact_case": "한글🙂",
            "ratio": 0.1,
        }
    ]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("9007199254740993", "9007199254740993"),
        ("""json_unquote(json_extract('{"a":"x"}', '$.a'))""", "x"),
        ("json_array(1.10, 'é')", '[1.10, "é"]'),
        ("(SELECT coalesce(bits, bits) FROM kinds)", "0x0101"),
        ("length((SELECT group_concat(repeat('x', 2000)) FROM kinds))", 2000),
    ],
)
def test_a_computed_value_is_exact(assistant, expression, value):
    assert assistant.rows(f"SELECT {expression}") == [[value]]


def test_what_the_server_only_warns_of_is_passed_on(assistant):
    assert "Truncated incorrect" in assistant.call("query", sql="SELECT 'seven' + 1")["note"]


def test_a_timestamp_comes_with_its_zone(serve, server):
    database = server.new_database("CREATE TABLE t (at timestamp NULL); INSERT INTO t VALUES (from_unixtime(86400))")
    with server.global_setting("time_zone", "+09:00"):
        reply = serve(database.url).call("query", sql="SELECT at FROM t")
    assert reply["rows"] == [["1970-01-02T09:00:00"]]
    assert "+09:00" in reply["note"]


@pytest.mark.parametrize("value", [None, -1, 2**53, "", "\\", "'; -- \0\n\x1a\"", "🙂"])
def test_a_parameter_comes_back_as_it_went(assistant, value):
    assert assistant.rows("SELECT :v", v=value) == [[value]]


def test_a_parameter_joins_nothing_beside_it(assistant):
    assert assistant.rows("SELECT 5--:n, 5-:m FROM kinds LIMIT:n", n=1, m=-1) == [[6, 6]]


def test_a_list_after_in_is_its_items(assistant):
    sql = "SELECT 2 IN (:ids), 2 IN :ids, 2 IN (:none), (1, 'a') IN (:pairs)"
    assert assistant.rows(sql, ids=[1, 2], none=[], pairs=[[1, "a"], [2, "'"]]) == [[1, 1, 0, 1]]

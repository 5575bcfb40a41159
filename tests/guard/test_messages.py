"""The guard tells a mistake from a write, and says what to do."""

import pytest

from tests.support.assistant import in_process


@pytest.fixture(scope="module")
def assistant():
    with in_process("--demo") as assistant:
        yield assistant


@pytest.mark.parametrize(
    ("sql", "kind", "words"),
    [
        ("SELEC 1", "syntax", "Did you mean SELECT?"),
        ("SELECT 1,\n'open", "syntax", "the ' on line 2 is never closed"),
        ("WITH x SELECT 1", "syntax", "WITH name AS (query)"),
        ("WITH x AS (SELECT 1)", "syntax", "end of the SQL"),
        ("WITH x AS (SELECT 1", "syntax", "end of the SQL"),
        ("EXPLAIN", "syntax", "end of the SQL"),
        ("42", "syntax", "'42'"),
        (" -- nothing\n;", "invalid_argument", "no statement"),
        ("DELETE FROM orders", "refused", "A read begins with SELECT, WITH"),
        ("SELECT 1; SELECT 2", "refused", "one statement in each call"),
        ("SELECT 1; DELETE FROM orders WHERE '", "refused", "more than one statement"),
        ("PRAGMA foreign_keys = 0", "refused", "alone reads the setting"),
    ],
)
def test_an_error_names_its_cause(assistant, sql, kind, words):
    error = assistant.error("query", sql=sql)
    assert error["error"] == kind
    assert words in f"{error['message']} {error.get('suggestion')}"


def test_the_deepest_nesting_that_is_allowed_does_not_exhaust_the_guard(serve, postgres):
    sql = "WITH a AS (" * 199 + "SELECT 1" + ") TABLE a" * 199
    assert serve(postgres.new_database().url).rows(sql) == [[1]]


def test_a_colon_is_a_placeholder_only_for_a_given_name_outside_quotes(assistant):
    assert assistant.rows("SELECT :a, ':a', :ab, :a /* :a */ AS \":a\"", a=1, ab=2, unused=3) == [[1, ":a", 2, 1]]

"""Texts that a careless reader would go through again for each repetition, and so for hours."""

import pytest

from dbloupe.engines.camusdb.dialect import DIALECT as CAMUSDB
from dbloupe.guard.read import check_read
from tests.support.settings import refusal


def test_cycle_clauses_that_never_end_are_a_syntax_error(serve):
    sql = "SELECT " + "(WITH a AS (SELECT 1) CYCLE x)," * 1000 + " USING y SELECT 1"
    error = serve("--demo").error("query", sql=sql)
    assert (error["error"], "in CYCLE" in error["message"]) == ("syntax", True)


def test_a_cycle_clause_may_hold_brackets(serve, postgres):
    sql = """SELECT (WITH RECURSIVE w(n) AS (SELECT 1 UNION ALL SELECT n FROM w)
        CYCLE n SET seen TO numeric(1) '1' DEFAULT numeric(1) '0' USING path SELECT count(*) FROM w)"""
    assert serve(postgres.new_database().url).rows(sql) == [[2]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param("[" + 'a . \'b\'."c\\"".' * 60_000 + "a]", "line 1: a dotted name is nested", id="table's name"),
        pytest.param("\nx = {" + "a." * 400_000 + "a = 1}", "line 2: a dotted name is nested", id="inline key"),
        pytest.param('"" = 1' + " " * 900_000, "unknown key ''", id="empty key"),
        pytest.param('" " = 1' + " " * 900_000, "unknown key ' '", id="blank key"),
        pytest.param(f"[roles.r]\nconnections = []\nhide_columns = ['a{' ' * 900_000}b']", "table.column", id="rule"),
    ],
)
def test_a_repetitive_settings_file_is_refused(tmp_path, text, words):
    (file := tmp_path / "dbloupe.toml").write_text(text)
    assert words in refusal("--config", file)


def test_any_number_of_dollar_quotes_can_be_read():
    sql = "SELECT " + ("$$" + "x" * 50 + "$$, ") * 50_000 + "1"
    assert check_read(sql, {}, CAMUSDB).statement.pieces == (sql,)

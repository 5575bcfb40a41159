import re

import pytest

from tests.contract.subject import NUMBERS, ROWS, Subject
from tests.contract.suite import Contract

# The memory connector has no keys, no NOT NULL and no UPDATE.
TABLES = (
    "CREATE TABLE authors (id INTEGER, name VARCHAR(80), born INTEGER)",
    "CREATE TABLE books (author_id INTEGER, number INTEGER, title VARCHAR(200))",
    "CREATE TABLE loans (id INTEGER, book_number INTEGER, book_author INTEGER)",
    f"CREATE TABLE numbers AS SELECT n FROM UNNEST(sequence(1, {NUMBERS})) t (n)",
    "CREATE VIEW book_titles AS SELECT title FROM books",
)


@pytest.fixture(scope="module")
def subject(trino):
    schema = trino.new_schema(*TABLES, *(sql for sql in ROWS if "INTO numbers" not in sql))

    def run(sql):
        if not (update := re.fullmatch(r"UPDATE authors SET born = (\d+) WHERE (.*)", sql)):
            return schema.run(sql)
        return schema.run(
            f"CREATE TABLE updated AS SELECT id, name, if({update[2]}, {update[1]}, born) AS born FROM authors",
            "DROP TABLE authors",
            "ALTER TABLE updated RENAME TO authors",
        )

    return Subject(
        schema.url,
        run,
        lambda: schema.is_running("slow_marker"),
        short_timeout=10,
        create_newcomer="CREATE TABLE newcomer (word VARCHAR(20))",
        has_foreign_keys=False,
        has_indexes=False,
        has_not_null=False,
    )


class TestTrino(Contract):
    pass

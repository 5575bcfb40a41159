"""On each engine, a database with a `tall` table of 3 million rows and a `wide` one of 500 rows of 2 MB."""

import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tests.support import duckdb, sqlite
from tests.support.mysql import MySQLServer
from tests.support.postgres import PostgresServer

TALL_ROWS, WIDE_ROWS, WIDE_BYTES = 3_000_000, 500, 2_000_000

_TABLES = "CREATE TABLE tall (id INTEGER, name VARCHAR(40), amount INTEGER); CREATE TABLE wide (id INTEGER, body {});"


def _fill(numbers, name, body, text_type="TEXT"):
    return f"""{_TABLES.format(text_type)}
        INSERT INTO tall SELECT n, {name}, n % 1000 FROM {numbers.format(TALL_ROWS)};
        INSERT INTO wide SELECT n, {body} FROM {numbers.format(WIDE_ROWS)}"""


_SERIES = _fill("generate_series(1, {}) s(n)", "'customer ' || n", f"repeat(md5(n::text), {WIDE_BYTES // 32})")
_RECURSIVE = "(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {}) SELECT n FROM s) s"


@contextmanager
def _file(run_script, name, sql):
    with tempfile.TemporaryDirectory() as folder:
        yield run_script(Path(folder, name), sql)


@contextmanager
def _postgresql():
    with PostgresServer() as server:
        yield server.new_database(_SERIES).url


@contextmanager
def _mysql(flavour):
    depth = "cte_max_recursion_depth" if flavour == "mysql" else "max_recursive_iterations"
    fill = _fill(_RECURSIVE, "concat('customer ', n)", f"repeat(lpad(n, 32, 'x'), {WIDE_BYTES // 32})", "LONGTEXT")
    with MySQLServer(flavour) as server:
        yield server.new_database(f"SET {depth} = {TALL_ROWS}; {fill}").url


# Each makes the database, and gives its URL for the length of a context.
ENGINES = {
    "sqlite": partial(
        _file, sqlite.run_script, "large.db", _fill(_RECURSIVE, "'customer ' || n", f"hex(zeroblob({WIDE_BYTES // 2}))")
    ),
    "postgresql": _postgresql,
    "mysql": partial(_mysql, "mysql"),
    "mariadb": partial(_mysql, "mariadb"),
    "duckdb": partial(_file, duckdb.run_script, "large.duckdb", _SERIES),
}

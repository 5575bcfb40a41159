"""A fresh database on each engine that runs for real everywhere."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pytest

from tests.support import duckdb, sqlite

ENGINES = ("sqlite", "postgres", "mariadb", "mysql", "duckdb")

_numbers = itertools.count()


@dataclass(frozen=True)
class Made:
    engine: str
    url: str
    # Any number of statements, past dbloupe.
    run: Callable[[str], object]
    # What a table's full name begins with.
    schema: str


@pytest.fixture(scope="session")
def make_database(request, tmp_path_factory):
    def make(engine, sql):
        if engine in {"sqlite", "duckdb"}:
            file = tmp_path_factory.mktemp(engine) / f"shop{next(_numbers)}.{engine}"
            run = partial((sqlite if engine == "sqlite" else duckdb).run_script, file)
            run(sql)
            return Made(engine, f"{engine}:///{file}", run, "main")
        database = request.getfixturevalue(engine).new_database(sql)
        return Made(engine, database.url, database.run, "public" if engine == "postgres" else database.name)

    return make

"""Each module has a database of its own, made from its SCHEMA, and a recording of its own."""

import pytest

from tests.support.assistant import in_process
from tests.support.cubrid import cubrid_database


@pytest.fixture(scope="module")
def database(request):
    statements = [sql.strip() for sql in request.module.SCHEMA.split(";\n") if sql.strip()]
    with cubrid_database(request.path.stem.removeprefix("test_"), statements) as database:
        yield database


@pytest.fixture(autouse=True)
def _nothing_unrecorded(request):
    if "database" not in request.fixturenames:
        yield
        return
    with request.getfixturevalue("database").one_test():
        yield


@pytest.fixture(scope="module")
def assistant(database):
    """Owns the tables, and has DBA rights."""
    with in_process(database.url()) as assistant:
        yield assistant


@pytest.fixture(scope="module")
def clerk(database):
    """May only read what it was granted."""
    with in_process(database.url("clerk")) as assistant:
        yield assistant

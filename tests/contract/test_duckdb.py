from functools import partial

import pytest

from tests.contract.subject import ROWS, TABLES, Subject
from tests.contract.suite import Contract
from tests.support.duckdb import run_script
from tests.support.threads import a_worker_is_inside


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    file = run_script(tmp_path_factory.mktemp("duckdb") / "library.duckdb", ";".join(TABLES + ROWS))
    return Subject(f"duckdb:///{file}", partial(run_script, file), partial(a_worker_is_inside, "engines/duckdb"))


class TestDuckDB(Contract):
    pass

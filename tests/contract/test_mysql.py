import pytest

from tests.contract.subject import ROWS, TABLES, Subject
from tests.contract.suite import Contract


@pytest.fixture(scope="module")
def subject(mysql_or_mariadb):
    database = mysql_or_mariadb.new_database(";".join(TABLES + ROWS))
    return Subject(database.url, database.run, lambda: database.running("slow_marker") > 0)


class TestMySQL(Contract):
    pass

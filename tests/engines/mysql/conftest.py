import pytest

from tests.support.assistant import in_process


@pytest.fixture(scope="module")
def server(mysql_or_mariadb):
    return mysql_or_mariadb


@pytest.fixture(scope="module")
def database(server, request):
    return server.new_database(request.module.SCHEMA.replace("{dir}", str(server.folder)))


@pytest.fixture(scope="module")
def assistant(database):
    with in_process(database.url) as assistant:
        yield assistant

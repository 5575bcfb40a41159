import pytest

from tests.support.assistant import in_process
from tests.support.hana_fake.server import fake_hana


@pytest.fixture(scope="module")
def fake(request):
    with fake_hana(*request.module.SCHEMA) as fake:
        yield fake


@pytest.fixture(scope="module")
def assistant(fake):
    with in_process(fake.url) as assistant:
        yield assistant

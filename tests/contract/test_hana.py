import pytest

from tests.contract.suite import Contract
from tests.support.hana import REAL_URL, library_in_the_fake, library_on_a_real_server

LIBRARIES = {"fake": library_in_the_fake} | ({"real": library_on_a_real_server} if REAL_URL else {})


@pytest.fixture(scope="module", params=LIBRARIES)
def subject(request):
    with LIBRARIES[request.param]() as subject:
        yield subject


class TestHANA(Contract):
    pass

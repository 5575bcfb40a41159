import os
from contextlib import ExitStack

import pytest

from tests.support.assistant import as_profile

_THEIRS = ("CUBRID_", "CAMUS_MCP_", "SQLITE_DB_", "HANA_", "MCP_", "RUST_LOG", "OTEL_", "DBTERM_")


@pytest.fixture
def environment(monkeypatch):
    """`environment(**VARIABLES)` leaves those as the only ones that an original would read."""

    def set_only(**variables):
        for name in [each for each in os.environ if each.startswith(_THEIRS)]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    set_only()
    return set_only


@pytest.fixture
def drop_in(environment):
    """`drop_in(name, *flags, **VARIABLES)` is an assistant of that profile. Other keywords are the client's."""
    with ExitStack() as cleanup:

        def start(name, *flags, **keywords):
            environment(**{each: keywords.pop(each) for each in list(keywords) if each.isupper()})
            return cleanup.enter_context(as_profile(name, *flags, **keywords))

        yield start

"""The contract's tables on a server that a variable names. The database must be one that tests may empty."""

import os
from contextlib import contextmanager

import pytest

from dbloupe.config.url import parse_url
from tests.contract.subject import ROWS, TABLES, Subject
from tests.contract.suite import Contract

_DROPS = (
    "DROP VIEW IF EXISTS book_titles",
    *(f"DROP TABLE IF EXISTS {table}" for table in ("newcomer", "numbers", "loans", "books", "authors")),
)


@contextmanager
def subject_named_by(variable, connect):
    """`connect(url)` is a context that yields a function which runs statements."""
    if not (url := os.environ.get(variable)):
        pytest.skip(f"{variable} is not set")
    with connect(parse_url(url)) as run:
        run(*_DROPS, *TABLES, *ROWS)
        try:
            yield Subject(url, run, None)
        finally:
            run(*_DROPS)


class ContractWithoutEndlessQuery(Contract):
    """For a server that runs one query at a time and cannot stop it. A fake stands in for the timeout."""

    test_a_timeout_names_its_setting_and_stops_the_query = None

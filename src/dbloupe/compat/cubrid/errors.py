"""Failures as the original tells them: of a database's error, only the class."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from dbloupe.compat.cubrid.settings import Database
from dbloupe.model.errors import ErrorKind, LoupeError

log = logging.getLogger(__name__)


def class_of(error: LoupeError) -> str:
    if error.kind is ErrorKind.TIMEOUT:
        return "QueryTimeoutError"
    if error.code or error.kind in {ErrorKind.CONNECTION, ErrorKind.BUSY, ErrorKind.UNKNOWN_OUTCOME}:
        return "DatabaseError"
    return "UnsafeSQLError" if error.kind in {ErrorKind.REFUSED, ErrorKind.SYNTAX} else "ValueError"


@contextmanager
def without_detail(database: Database, work: str = "query") -> Iterator[None]:
    try:
        yield
    except LoupeError as error:
        if error.kind is ErrorKind.TIMEOUT:
            limit = f"{database.connection.limits.timeout:g} s ({database.prefix}MCP_QUERY_TIMEOUT)"
            error.message = f"{work} exceeded its timeout of {limit}, and was stopped"
        elif error.code or error.kind is ErrorKind.CONNECTION:
            # Any other message may quote the statement.
            detail = error.message if error.kind is ErrorKind.CONNECTION else error.kind
            log.error("%s on %s failed: %s", work, database.connection.name, detail)
            error.message = f"{work} failed: {error.code}" if error.code else "failed to connect to CUBRID"
        elif error.kind is ErrorKind.UNKNOWN_OUTCOME:
            error.message = "the write may or may not have been kept. Check before trying again"
        raise

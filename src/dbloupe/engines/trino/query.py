"""One statement's life on the server: sent, polled page by page, and stopped if it is left."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from requests import Response
from requests.structures import CaseInsensitiveDict
from trino import constants
from trino.client import ClientSession, TrinoRequest
from trino.exceptions import TrinoConnectionError, TrinoQueryError

from dbloupe.engines.http.failures import malformed
from dbloupe.engines.trino.errors import translate
from dbloupe.engines.trino.options import Options
from dbloupe.engines.trino.transport import GatewayError, OneRequest, Transport
from dbloupe.engines.trino.values import reader_for
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import LoupeError
from dbloupe.model.results import Cursor

# For tidying up, which must still happen once a call's own time is over.
GRACE_SECONDS = 5

_PAUSES_BETWEEN_POLLS = (0.1, 0.4, 1.0)


class _Request(TrinoRequest):
    @property
    def http_headers(self) -> CaseInsensitiveDict[str]:
        headers = super().http_headers
        # Without these the server's own time zone applies, and rows come from the server and not from a bucket.
        del headers[constants.HEADER_TIMEZONE], headers[constants.HEADER_ENCODING]
        return headers


class Query:
    """Each has a client session of its own, so nothing that a statement sets outlives it."""

    def __init__(self, transport: Transport, options: Options, deadline: Deadline, transaction: str | None) -> None:
        self._transport, self._deadline = transport, deadline
        self._session = ClientSession(
            options.user,  # type: ignore[arg-type]
            catalog=options.catalog,
            schema=options.schema,
            source="dbloupe",
            # Unlike query_max_execution_time, this counts the wait in a queue.
            properties={"query_max_run_time": f"{deadline.milliseconds_left}ms"},
            # The server starts a transaction only for a client that sends this header.
            transaction_id=transaction or "NONE",
            timezone="UTC",
            encoding="json",
        )
        self._next_uri: str | None = None
        self._columns: list[Any] | None = None
        self.started_transaction: str | None = None

    def start(self, sql: str) -> Cursor:
        """Returns once the columns are known, or the statement has ended."""
        page = self._exchange(lambda request: request.post(sql))
        while self._next_uri and not self._columns:
            page = self._poll(self._next_uri)
        columns = self._columns or []
        cursor = Cursor([column["name"] for column in columns], [column["type"] for column in columns], ())
        cursor.rows = self._rows(page, columns, cursor.notes)
        return cursor

    def stop(self) -> None:
        """From any thread. If this is lost, the server still ends the query at the deadline."""
        if uri := self._next_uri:
            with suppress(LoupeError):
                self._request(GRACE_SECONDS).delete(uri)

    def cancel(self) -> None:
        self._deadline.expire_now()
        self.stop()

    def _rows(self, page: list[Any], columns: list[Any], notes: list[str]) -> Iterator[list[object]]:
        readers = [reader_for(column["typeSignature"], notes) for column in columns]
        while True:
            for row in page:
                yield [read(value) for read, value in zip(readers, row, strict=True)]
            if not self._next_uri:
                return
            page = self._poll(self._next_uri)

    def _poll(self, uri: str) -> list[Any]:
        """The server keeps a page until the next is asked for, so asking again loses no row."""
        for pause in _PAUSES_BETWEEN_POLLS:
            with suppress(GatewayError):
                return self._exchange(lambda request: request.get(uri))
            time.sleep(min(pause, self._deadline.seconds_left))
        return self._exchange(lambda request: request.get(uri))

    def _exchange(self, send: Callable[[TrinoRequest], Response]) -> list[Any]:
        self._deadline.check()
        request = self._request(self._deadline.milliseconds_left / 1000)
        try:
            reply = send(request)
            status = request.process(reply)
        except TrinoQueryError as error:
            self._next_uri = None
            self._deadline.check()
            raise translate(error) from None
        except LoupeError:
            self._deadline.check()
            raise
        except (TrinoConnectionError, ValueError, LookupError, TypeError, AttributeError):
            raise malformed("it is not a page of Trino's results") from None
        self._next_uri, self._columns = status.next_uri, self._columns or status.columns
        self.started_transaction = reply.headers.get(constants.HEADER_STARTED_TRANSACTION, self.started_transaction)
        if not isinstance(status.rows, list):
            raise malformed("its rows are spooled, which was not asked for")
        return status.rows

    def _request(self, seconds: float) -> TrinoRequest:
        # The transport supplies the real address. The client's own retries would sleep past any deadline.
        http = OneRequest(self._transport)
        return _Request("trino", 80, self._session, http, max_attempts=1, request_timeout=seconds)

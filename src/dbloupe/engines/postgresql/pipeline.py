"""One statement inside a read-only transaction, in a single round trip.

Pipeline mode uses the extended protocol, in which the server itself rejects a second statement. Settings are local to
the transaction and no statement is named, so nothing is left behind on a connection that PgBouncer shares.
"""

import selectors
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psycopg
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from dbloupe.engines.postgresql.errors import connection_lost, query_error
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError, StaleConnectionError

# libpq holds a whole chunk in memory. Larger ones are no faster, and cost dearly when rows are megabytes wide.
_ROWS_PER_CHUNK = 8
# A result that was left early has often been sent whole already, and then needs no cancel.
_SECONDS_TO_END_BY_ITSELF = 0.01
_SECONDS_TO_CANCEL = 2.0
_SECONDS_BETWEEN_CANCELS = 0.5
# How often a wait looks at its deadline, which another thread may bring forward.
_POLL_SECONDS = 0.5

_COPYING = frozenset({ExecStatus.COPY_IN, ExecStatus.COPY_OUT, ExecStatus.COPY_BOTH})


class Command(NamedTuple):
    sql: str
    # The type and the text of each.
    parameters: Sequence[tuple[int, bytes | None]] = ()


class Request(NamedTuple):
    settings: Command
    query: Command
    # Undoes what no rollback does, before a pooler can give the connection to someone else.
    afterwards: Command | None = None


class Pipeline:
    def __init__(self, connection: psycopg.Connection) -> None:
        self._connection = connection
        self._pg = connection.pgconn
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._pg.socket, selectors.EVENT_READ)
        self._syncs_awaited = 0
        self._statement_ended = True
        self._pg.enter_pipeline_mode()

    def run(self, request: Request, deadline: Deadline) -> Iterator[PGresult]:
        """The statement's results, chunk by chunk. Call `finish` afterwards, however far they were read."""
        try:
            self._begin(request, deadline)
        except LoupeError as error:
            # The server never got as far as the statement, so sending it again repeats nothing.
            raise StaleConnectionError(error.message) if error.kind is ErrorKind.CONNECTION else error from None
        self._pg.set_chunked_rows_mode(_ROWS_PER_CHUNK)
        return self._statement_results(deadline)

    def perform(self, command: Command, deadline: Deadline) -> PGresult:
        """For a writer: one statement by itself, with no transaction put around it."""
        self._syncs_awaited = 1
        try:
            self._send(command)
            self._pg.pipeline_sync()
            self._send_rest(deadline)
        except psycopg.Error as error:
            raise connection_lost(str(error)) from None
        try:
            results = list(self._results(deadline))
        finally:
            self._drain(deadline)
        if not results:
            raise connection_lost("the server closed it")
        return results[-1]

    def finish(self) -> None:
        """Leaves the connection idle, or else closed."""
        if self._connection.closed:
            return
        try:
            # Once the statement has ended, a cancel could only hit the ROLLBACK, or a pooler's next client.
            if self._statement_ended:
                self._drain(Deadline(_SECONDS_TO_CANCEL))
            else:
                self.stop()
        except (psycopg.Error, LoupeError):
            self.close()
        # A cancel can also hit the ROLLBACK.
        if self._syncs_awaited or self._pg.transaction_status != TransactionStatus.IDLE:
            self.close()

    def stop(self) -> None:
        """Ends what is still under way. The server would not notice a hang-up until it had something to send."""
        patience, seconds = Deadline(_SECONDS_TO_CANCEL), _SECONDS_TO_END_BY_ITSELF
        # A cancel that overtakes its statement is lost, so it is repeated.
        while not self._drain(Deadline(seconds)) and not patience.expired:
            self.cancel()
            seconds = _SECONDS_BETWEEN_CANCELS

    def cancel(self) -> None:
        self._connection.cancel_safe(timeout=_SECONDS_TO_CANCEL)

    def close(self) -> None:
        self._selector.close()
        self._connection.close()

    def _begin(self, request: Request, deadline: Deadline) -> None:
        pg = self._pg
        self._syncs_awaited, self._statement_ended = 2, False
        try:
            pg.send_query_params(b"BEGIN READ ONLY", None)
            # Being a query, this also fixes the snapshot, after which the transaction cannot be made writable.
            self._send(request.settings)
            pg.send_flush_request()
            self._send(request.query)
            pg.pipeline_sync()
            # An error skips all that follows up to a sync, so the ROLLBACK needs one of its own.
            pg.send_query_params(b"ROLLBACK", None)
            if request.afterwards:
                self._send(request.afterwards)
            pg.pipeline_sync()
            self._send_rest(deadline)
        except psycopg.Error as error:
            raise connection_lost(str(error)) from None
        for _ in ("BEGIN", "settings"):
            for _ in self._results(deadline):
                pass

    def _send(self, command: Command) -> None:
        types, texts = [oid for oid, _ in command.parameters], [text for _, text in command.parameters]
        self._pg.send_query_params(command.sql.encode(), texts, types)

    def _send_rest(self, deadline: Deadline) -> None:
        while self._pg.flush():
            deadline.check()
            with selectors.DefaultSelector() as selector:
                selector.register(self._pg.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
                selector.select(min(deadline.seconds_left, _POLL_SECONDS))
            self._pg.consume_input()

    def _statement_results(self, deadline: Deadline) -> Iterator[PGresult]:
        yield from self._results(deadline)
        self._statement_ended = True

    def _results(self, deadline: Deadline) -> Iterator[PGresult]:
        while (result := self._next(deadline)) is not None:
            if result.status == ExecStatus.FATAL_ERROR:
                self._statement_ended = True
                raise query_error(result)
            yield result

    def _drain(self, patience: Deadline) -> bool:
        try:
            while self._syncs_awaited:
                result = self._next(patience)
                if result is not None and result.status == ExecStatus.PIPELINE_SYNC:
                    self._syncs_awaited -= 1
                elif self._connection.closed:
                    raise connection_lost("the server closed it")
        except LoupeError as error:
            if error.kind is not ErrorKind.TIMEOUT:
                raise
        return not self._syncs_awaited

    def _next(self, deadline: Deadline) -> PGresult | None:
        """None between one statement's results and the next's."""
        try:
            while self._pg.is_busy():
                deadline.check()
                self._selector.select(min(deadline.seconds_left, _POLL_SECONDS))
                self._pg.consume_input()
        except psycopg.Error as error:
            raise connection_lost(str(error)) from None
        result = self._pg.get_result()
        if result is not None and result.status in _COPYING:
            self.close()
            raise LoupeError(ErrorKind.REFUSED, "COPY is refused", "Use SELECT.")
        return result

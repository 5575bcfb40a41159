"""One hdbcli connection, with its errors translated and its statements timed."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from dbloupe.engines.hana.dialect import DIALECT
from dbloupe.engines.hana.errors import connect_error, query_error
from dbloupe.model.deadline import Deadline


class Link:
    def __init__(self, driver: ModuleType, keywords: Mapping[str, object]) -> None:
        self._failure: type[Exception] = driver.Error
        # Keeps the connection from being closed under another thread's cancel.
        self._closing = threading.Lock()
        try:
            self._connection = driver.connect(**keywords)
        except self._failure as error:
            raise connect_error(error) from None

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except self._failure as error:
            raise query_error(error, connected=self.is_open) from None

    @contextmanager
    def cursor(self, deadline: Deadline) -> Iterator[Any]:
        """Closing it ends the statement on the server, whatever rows are left."""
        deadline.check()
        with self.translating_errors():
            cursor = self._connection.cursor()
            try:
                cursor.setquerytimeout(math.ceil(deadline.milliseconds_left / 1000))
                yield cursor
            finally:
                with suppress(self._failure):
                    cursor.close()

    def run(self, deadline: Deadline, sql: str, *values: object) -> list[tuple[Any, ...]]:
        """A statement of dbloupe's own, with all its rows and whole values."""
        with self.cursor(deadline) as cursor:
            cursor.execute(sql, values)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

    def set_schema(self, schema: str, deadline: Deadline) -> None:
        self.run(deadline, f"SET SCHEMA {DIALECT.quote(schema)}")

    def commit(self) -> None:
        with self.translating_errors():
            self._connection.commit()

    def roll_back(self) -> None:
        """A connection that cannot even do this is closed, which has the same effect."""
        try:
            self._connection.rollback()
        except self._failure:
            self.close()

    def cancel(self) -> None:
        with self._closing, suppress(self._failure):
            self._connection.cancel()

    def close(self) -> None:
        with self._closing, suppress(self._failure):
            self._connection.close()

    @property
    def is_open(self) -> bool:
        return bool(self._connection.isconnected())

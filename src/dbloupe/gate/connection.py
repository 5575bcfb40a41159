"""A named database, and the set of them that one server offers."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from typing import Self

from dbloupe.config.settings import ConnectionSettings, Settings
from dbloupe.engines import engine_for
from dbloupe.gate.connector import Connector
from dbloupe.gate.notes import Notes
from dbloupe.gate.pool import Pool
from dbloupe.gate.schema_cache import SchemaCache
from dbloupe.gate.visit import Terms, Visit
from dbloupe.gate.worker import T
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError, SettingsError, did_you_mean

# A database that was told the time left may stop a query a little before our own clock would.
_CLOCKS_MAY_DIFFER_SECONDS = 0.25


class Connection:
    """Making one checks its settings. Nothing connects until the first visit."""

    def __init__(self, settings: ConnectionSettings, secret_variables: Collection[str] = ()) -> None:
        try:
            engine = engine_for(settings.url)
            self._connector = Connector(settings, engine, secret_variables)
        except SettingsError as error:
            raise SettingsError(f"connection {settings.name}: {error}") from None
        self.name = settings.name
        self.description = settings.options.description or None
        self.limits = settings.limits
        self.engine_name = engine.name
        self.hint = engine.hint
        self.guide = engine.guide
        self.dialect = engine.dialect
        self.capabilities = engine.capabilities
        self._pool = Pool(self._connector.connect, self.limits, engine.capabilities.idle_seconds)
        notes, schema_cache = Notes(settings.options.notes), SchemaCache(self.limits.schema_cache_seconds)
        self._terms = Terms(self.dialect, self.capabilities, self.limits, notes, schema_cache)

    @property
    def access(self) -> str:
        return "read-only" if self.capabilities.own_lock else "read-only (by the guard alone)"

    @property
    def diagnoses(self) -> bool:
        return self.capabilities.diagnoses

    async def visit(self, work: Callable[[Visit], T], seconds: float | None = None) -> T:
        """Run `work` on a worker thread, within the time limit. It is run again if it meets a stale connection."""
        deadline = Deadline(self.limits.timeout if seconds is None else seconds)
        try:
            return await self._pool.run(lambda session: work(Visit(session, self._terms, deadline)), deadline)
        except LoupeError as error:
            if error.kind is ErrorKind.TIMEOUT and deadline.seconds_left < _CLOCKS_MAY_DIFFER_SECONDS:
                raise self._timed_out() from None
            raise

    async def close(self) -> None:
        try:
            await self._pool.close()
        finally:
            # Last, because stopping a query needs the tunnel.
            self._connector.close()

    def _timed_out(self) -> LoupeError:
        fate = "was stopped" if self.capabilities.stops_on_server else "was given up, but may still run on the database"
        return LoupeError(
            ErrorKind.TIMEOUT,
            f"the call passed its time limit of {self.limits.timeout:g} s (timeout) and {fate}",
            "Narrow the query or look at it with explain. The owner can raise the limit with --timeout.",
        )


class Connections:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        secret_variables = {"DBLOUPE_URL", *(each.options.password_env for each in settings.connections)}
        self._by_name = {each.name.casefold(): Connection(each, secret_variables) for each in settings.connections}

    def __iter__(self) -> Iterator[Connection]:
        return iter(self._by_name.values())

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._by_name

    def __len__(self) -> int:
        return len(self._by_name)

    def named(self, name: str | None) -> Connection:
        """With no name, the first."""
        if not name:
            return next(iter(self))
        if connection := self._by_name.get(name.casefold()):
            return connection
        advice = did_you_mean(name, (each.name for each in self)) or "list_connections names them all."
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"there is no connection named {name!r}", advice)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await asyncio.gather(*(connection.close() for connection in self))

"""A named database, and the set of them that one server offers."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Self

from dbloupe.config.limits import flag_for
from dbloupe.config.settings import ConnectionSettings, Settings
from dbloupe.engines import Engine, engine_for
from dbloupe.gate.audit_log import AuditLog
from dbloupe.gate.connector import Connector
from dbloupe.gate.notes import Notes
from dbloupe.gate.pool import Pool
from dbloupe.gate.schema_cache import SchemaCache
from dbloupe.gate.unmatched_rules import RuleCheck
from dbloupe.gate.visit import Terms, Visit
from dbloupe.gate.worker import Lease, T, Work
from dbloupe.gate.writing import Means, WritingVisit
from dbloupe.guard.saved_query import check_saved_query
from dbloupe.model.change import Stake
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError, SettingsError, did_you_mean

# A database that was told the time left may stop a query a little before our own clock would.
_CLOCKS_MAY_DIFFER_SECONDS = 0.25


class Connection:
    """Making one checks its settings. Nothing connects until the first visit."""

    def __init__(
        self, settings: ConnectionSettings, secret_variables: Collection[str] = (), audit: AuditLog | None = None
    ) -> None:
        options = settings.options
        try:
            engine = engine_for(settings.url)
            self._connector = Connector(settings, engine, secret_variables)
            _check_governance(settings, engine)
            self.audit = audit if options.audit is None else _audit_log(options.audit, settings.url.folder)
        except SettingsError as error:
            raise SettingsError(f"connection {settings.name}: {error}") from None
        self.name = settings.name
        self.description = options.description or None
        self.limits = settings.limits
        self.rules = settings.rules
        self.may_write, self.may_create = options.write, options.create
        self.queries = options.queries
        self.tells_error_details = options.errors == "detailed"
        self.engine_name = engine.name
        self.hint = engine.hint
        self.guide = engine.guide
        self.dialect = engine.dialect
        self.capabilities = engine.capabilities
        self._pool = Pool(self._connector, self.limits, engine.capabilities.idle_seconds)
        self._terms = Terms(
            self.dialect,
            self.capabilities,
            self.limits,
            Notes(options.notes),
            SchemaCache(self.limits.schema_cache_seconds),
            self.rules,
            RuleCheck(self.name, self.rules),
        )

    @property
    def access(self) -> str:
        if changes := ["write"] * self.may_write + ["create"] * self.may_create:
            return "-".join(["read", *changes])
        return "read-only" if self.capabilities.own_lock else "read-only (by the guard alone)"

    @property
    def diagnoses(self) -> bool:
        return self.capabilities.diagnoses and not self.rules.hide_names

    async def visit(self, work: Callable[[Visit], T], seconds: float | None = None, limit: str = "timeout") -> T:
        """Run `work` on a worker thread, within the time `limit`. It is run again if it meets a stale connection."""
        deadline = Deadline(getattr(self.limits, limit) if seconds is None else seconds)
        return await self._run(lambda lease: work(Visit(lease.session, self._terms, deadline)), deadline, limit)

    async def change(self, work: Callable[[WritingVisit], T]) -> T:
        """As `visit`, but nothing is run again once a writer has been opened."""
        deadline, stake = Deadline(self.limits.timeout), Stake()

        def with_means(lease: Lease) -> T:
            means = Means(lease.writer, stake, self.may_write, self.may_create)
            return work(WritingVisit(lease.session, self._terms, deadline, means))

        try:
            return await self._run(with_means, deadline, "timeout")
        except LoupeError as error:
            failure = error
            if stake.is_at_risk and error.kind in {ErrorKind.CONNECTION, ErrorKind.TIMEOUT}:
                message = f"the change may or may not have been kept: {error.message}"
                failure = LoupeError(ErrorKind.UNKNOWN_OUTCOME, message, "Check with query before trying again.")
            failure.kept_rows = stake.kept_rows
            raise failure from None

    async def close(self) -> None:
        try:
            await self._pool.close()
        finally:
            # Last, because stopping a query needs the tunnel.
            self._connector.close()

    async def _run(self, work: Work[T], deadline: Deadline, limit: str) -> T:
        try:
            return await self._pool.run(work, deadline)
        except LoupeError as error:
            if error.kind is ErrorKind.TIMEOUT and deadline.seconds_left < _CLOCKS_MAY_DIFFER_SECONDS:
                raise self._timed_out(limit) from None
            raise

    def _timed_out(self, limit: str) -> LoupeError:
        fate = "was stopped" if self.capabilities.stops_on_server else "was given up, but may still run on the database"
        return LoupeError(
            ErrorKind.TIMEOUT,
            f"the call passed its time limit of {getattr(self.limits, limit):g} s ({limit}) and {fate}",
            f"Narrow the query or look at it with explain. The owner can raise the limit with {flag_for(limit)}.",
        )


def _check_governance(settings: ConnectionSettings, engine: Engine) -> None:
    options = settings.options
    if settings.rules and not engine.dialect.protection:
        raise SettingsError(f"hide and mask rules cannot be made to hold on {engine.name}. Use the database's grants")
    if (options.write or options.create) and not engine.dialect.writing:
        raise SettingsError(f"{engine.name} can only be read, so write and create must stay false")
    for name, query in options.queries.items():
        try:
            check_saved_query(query.sql, query.params, engine.dialect)
        except LoupeError as error:
            raise SettingsError(f"saved query {name}: {error.message}") from None


def _audit_log(setting: str | bool | None, folder: Path) -> AuditLog | None:
    return AuditLog(setting, folder) if isinstance(setting, str) else None


class Connections:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        secret_variables = {"DBLOUPE_URL", *(each.options.password_env for each in settings.connections)}
        # For the calls that are of no one connection.
        self.audit = _audit_log(settings.options.audit, settings.folder)
        self._by_name = {
            each.name.casefold(): Connection(each, secret_variables, self.audit) for each in settings.connections
        }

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

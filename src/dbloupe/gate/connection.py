"""A named database."""

import hashlib
from collections.abc import Callable, Collection, Hashable, Mapping
from copy import copy
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Self

from msgspec import structs

from dbloupe.config.access import AccessRules
from dbloupe.config.limits import flag_for
from dbloupe.config.settings import ConnectionSettings
from dbloupe.config.team import Role
from dbloupe.engines import Engine, engine_for
from dbloupe.gate.audit_log import AuditLog, open_audit_log
from dbloupe.gate.connector import Connector
from dbloupe.gate.inspection import Inspection
from dbloupe.gate.notes import Notes
from dbloupe.gate.pool import Pool
from dbloupe.gate.result_cache import ResultCache, size_of_rows
from dbloupe.gate.roles import Grant, grant_for
from dbloupe.gate.schema_cache import SchemaCaches
from dbloupe.gate.unmatched_rules import RuleCheck
from dbloupe.gate.visit import Terms, Visit
from dbloupe.gate.worker import Lease, T, Work
from dbloupe.gate.writing import Means, WritingVisit
from dbloupe.guard.saved_query import check_saved_query
from dbloupe.model.caller import Identity, Tenant
from dbloupe.model.change import Stake
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError, SettingsError
from dbloupe.model.results import Rows
from dbloupe.model.values import ValueForm, exact

# A database that was told the time left may stop a query a little before our own clock would.
_CLOCKS_MAY_DIFFER_SECONDS = 0.25
# What the age of a cached result adds to a reply, at most.
_AGE_BYTES = 24


class Connection:
    """Making one checks its settings. Nothing connects until the first visit."""

    def __init__(
        self,
        settings: ConnectionSettings,
        secret_variables: Collection[str] = (),
        audit: AuditLog | None = None,
        roles: Collection[Role] = (),
    ) -> None:
        options = settings.options
        try:
            engine = engine_for(settings.url)
            self._connector = Connector(settings, engine, secret_variables)
            _check_governance(settings, engine, roles)
            self.audit = audit if options.audit is None else open_audit_log(options.audit, settings.url.folder)
        except SettingsError as error:
            raise SettingsError(f"connection {settings.name}: {error}") from None
        self.name = settings.name
        self.description = options.description or None
        self.limits = settings.limits
        self.may_write, self.may_create = options.write, options.create
        self.queries = options.queries
        self.tells_error_details = options.errors == "detailed"
        self.engine_name = engine.name
        self.hint = engine.hint
        self.guide = engine.guide
        self.dialect = engine.dialect
        self.capabilities = engine.capabilities
        self.accounts = engine.accounts
        self._pool = Pool(self._connector, self.limits, engine.capabilities.idle_seconds, settings.queue_seconds)
        self._results = ResultCache(self.limits.cache_seconds, self.limits.max_cache_bytes, size_of_rows)
        self._settings, self._identity = settings, Identity()
        self.rules_to_match = _rules_for_this_alone(settings, roles)
        self._terms = Terms(
            self.dialect,
            self.capabilities,
            self.limits,
            Notes(options.notes),
            SchemaCaches(self.limits.schema_cache_seconds, self.limits.max_cache_bytes),
            RuleCheck(self.name, self.rules_to_match),
            settings.rules,
        )

    def seen_by(self, identity: Identity, roles: Mapping[str, Role]) -> Self | None:
        """It shares the pool and the caches. None if the caller has no right to it."""
        grant = grant_for(identity, self._settings, roles)
        return self.granting(identity, grant) if grant else None

    def granting(self, identity: Identity, grant: Grant) -> Self:
        view = copy(self)
        view._identity = identity
        view._terms = replace(self._terms, rules=grant.rules, tenant=grant.tenant, schema_filter=grant.schema_filter)
        view.may_write, view.may_create = self.may_write and grant.may_change, self.may_create and grant.may_change
        return view

    def within(self, schema: str) -> Self:
        """The same connection, with bare names in that schema."""
        view = copy(self)
        view._terms = replace(self._terms, home=schema)
        return view

    @property
    def rules(self) -> AccessRules:
        return self._terms.rules

    @property
    def tenant(self) -> Tenant | None:
        return self._terms.tenant

    def cache_key(self, asked: object) -> Hashable:
        """With all that makes one caller's answers differ from another's. A long statement is not kept whole."""
        terms, digest = self._terms, hashlib.sha256(ascii(asked).encode()).digest()
        return self._identity, terms.rules, terms.tenant, terms.schema_filter, terms.home, digest

    @property
    def access(self) -> str:
        if changes := ["write"] * self.may_write + ["create"] * self.may_create:
            return "-".join(["read", *changes])
        return "read-only" if self.capabilities.own_lock else "read-only (by the guard alone)"

    @property
    def diagnoses(self) -> bool:
        return self.capabilities.diagnoses and not self.rules.hide_names and not self.tenant

    async def visit(self, work: Callable[[Visit], T], seconds: float | None = None, limit: str = "timeout") -> T:
        """Run `work` on a worker thread, within the time `limit`. It is run again if it meets a stale connection."""
        deadline = Deadline(getattr(self.limits, limit) if seconds is None else seconds)
        return await self._run(lambda lease: work(Visit(lease.session, self._terms, deadline)), deadline, limit)

    async def query(
        self, sql: str, params: Mapping[str, object], max_rows: int | None = None, form: ValueForm = exact
    ) -> Rows:
        """As `Visit.query`, through the cache if there is one."""
        if not self.limits.cache_seconds:
            return await self.visit(lambda visit: visit.query(sql, params, max_rows, form=form))
        rows, age = await self._results.get(
            (self.cache_key((sql, sorted(params.items()), max_rows)), form),
            lambda: self.visit(lambda visit: visit.query(sql, params, max_rows, _AGE_BYTES, form)),
        )
        return rows if age is None else structs.replace(rows, age_seconds=round(age, 1))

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
        finally:
            if stake.is_at_risk:
                self._results.clear()

    async def inspect(self, work: Callable[[Inspection], T]) -> T:
        """For the owner's own commands and never for a tool: it sees past the rules, and needs no tenant."""
        deadline = Deadline(self.limits.timeout)

        def inspecting(lease: Lease) -> T:
            return work(Inspection(lease.session(), self._connector, self.accounts, self._terms))

        return await self._pool.run(inspecting, deadline, self._identity)

    async def close(self) -> None:
        try:
            await self._pool.close()
        finally:
            # Last, because stopping a query needs the tunnel.
            self._connector.close()

    async def _run(self, work: Work[T], deadline: Deadline, limit: str) -> T:
        if self._settings.options.tenant_schema and not self.tenant:
            raise LoupeError(ErrorKind.REFUSED, f"{self.name} is for tenants, and this caller is none")
        try:
            return await self._pool.run(work, deadline, self._identity)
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


def _check_governance(settings: ConnectionSettings, engine: Engine, roles: Collection[Role]) -> None:
    options = settings.options
    if options.tenant_schema and not engine.capabilities.takes_tenants:
        raise SettingsError(f"tenants cannot be kept apart on {engine.name}, so it takes no tenant_schema")
    if options.tenant_role and not engine.capabilities.takes_tenant_roles:
        raise SettingsError(f"{engine.name} cannot take a role for one call, so it takes no tenant_role")
    has_rules = settings.rules or any(role.rules and role.reaches(settings.name) for role in roles)
    if has_rules and not engine.dialect.protection:
        raise SettingsError(f"hide and mask rules cannot be made to hold on {engine.name}. Use the database's grants")
    if (options.write or options.create) and not engine.dialect.writing:
        raise SettingsError(f"{engine.name} can only be read, so write and create must stay false")
    for name, query in options.queries.items():
        try:
            check_saved_query(query.sql, query.params, engine.dialect)
        except LoupeError as error:
            raise SettingsError(f"saved query {name}: {error.message}") from None


def _rules_for_this_alone(settings: ConnectionSettings, roles: Collection[Role]) -> AccessRules:
    """A rule of a role with several connections may well match nothing on one of them."""
    own = (role.rules for role in roles if [name.lower() for name in role.connections] == [settings.name.lower()])
    return reduce(or_, own, settings.rules)

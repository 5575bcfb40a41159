"""All that a tool may do with a database during one call."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import Any

from dbloupe.config.access import AccessRules, SchemaFilter
from dbloupe.config.limits import Limits
from dbloupe.engines import Capabilities, Catalog, Dialect, Listing, Session
from dbloupe.gate.budget import take_rows
from dbloupe.gate.names import find_schema, find_table, split_table_name
from dbloupe.gate.notes import Notes
from dbloupe.gate.partial_catalog import FilteredCatalog, TenantCatalog
from dbloupe.gate.reading import Read
from dbloupe.gate.schema_cache import SchemaCaches, Snapshot
from dbloupe.gate.shield import Walls
from dbloupe.gate.shielded_catalog import ShieldedCatalog
from dbloupe.gate.unmatched_rules import RuleCheck
from dbloupe.guard.protection.confinement import SchemaDeniedError
from dbloupe.guard.protection.cover import Cover
from dbloupe.guard.protection.covers import Covers
from dbloupe.model.caller import Tenant
from dbloupe.model.catalog import Relation, ServerInfo, Table, TableDetail, TableName
from dbloupe.model.deadline import Deadline
from dbloupe.model.diagnosis import Diagnosis
from dbloupe.model.errors import ErrorKind, LoupeError, did_you_mean
from dbloupe.model.results import Cursor, Plan, Rows
from dbloupe.model.values import ValueForm, exact


@dataclass(frozen=True)
class Terms:
    """What all of one caller's visits to a connection share."""

    dialect: Dialect
    capabilities: Capabilities
    limits: Limits
    notes: Notes
    schema_caches: SchemaCaches
    rule_check: RuleCheck
    rules: AccessRules
    tenant: Tenant | None = None
    schema_filter: SchemaFilter | None = None
    # Where bare names lead, if not where the URL says.
    home: str | None = None


class Visit:
    """Its methods block, so it is only ever handed to code on a worker thread."""

    def __init__(self, session: Callable[[], Session], terms: Terms, deadline: Deadline) -> None:
        self._open_session = session
        self._terms = terms
        self._deadline = deadline
        self._listed: dict[str | None, Sequence[Table]] = {}
        self._known_catalog: Catalog | None = None
        self._known_walls: Walls | None = None
        self.dialect = terms.dialect
        self.capabilities = terms.capabilities
        self.limits = terms.limits

    @property
    def seconds_left(self) -> float:
        return self._deadline.seconds_left

    def check_time(self) -> None:
        self._deadline.check()

    def query(
        self,
        sql: str,
        params: Mapping[str, object],
        max_rows: int | None = None,
        spare_bytes: int = 0,
        form: ValueForm = exact,
    ) -> Rows:
        """`max_rows` can only lower the connection's limit."""
        limits = self.limits
        if max_rows or spare_bytes:
            max_rows = min(max_rows or limits.max_rows, limits.max_rows)
            limits = replace(limits, max_rows=max_rows, max_bytes=limits.max_bytes - spare_bytes)
        # The row or character after the last is what tells a whole result from a cut one.
        enough = limits.max_rows + 1, limits.max_cell_chars + 1
        with self._read(sql, params).rows(lambda session, statement: session.preview(statement, *enough)) as cursor:
            return take_rows(cursor, limits, form=form)

    def stream(self, sql: str, params: Mapping[str, object]) -> AbstractContextManager[Cursor]:
        """A whole result, for work that does not put the rows into a reply."""
        return self._read(sql, params).rows(lambda session, statement: session.read(statement))

    def explain(self, sql: str, params: Mapping[str, object], *, analyze: bool, mode: str | None) -> Plan:
        if mode and mode not in self.capabilities.plan_modes:
            known = ", ".join(self.capabilities.plan_modes) or "none"
            raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"this database has no plan mode {mode!r}; it has: {known}")
        return self._read(sql, params).plan(analyze=analyze, mode=mode)

    def try_index(
        self, sql: str, params: Mapping[str, object], table: TableName, columns: Sequence[str]
    ) -> tuple[float, float] | None:
        query = self._read(sql, params).query
        return self._session().try_index(query, table, columns) if query else None

    def may_sample(self, table: TableName) -> bool:
        """Whether the table's name in a query reaches the table itself, as a sampling clause needs."""
        return self._cover(table).is_open

    def diagnose(self, topic: str) -> Diagnosis:
        return self._catalog.diagnose(topic)

    def server_info(self) -> ServerInfo:
        return self._catalog.server_info()

    def schemas(self) -> Sequence[str]:
        return self._catalog.schemas()

    def open_schema(self, name: str | None) -> str:
        """That schema, or else the current one, unless the caller's filter closes it."""
        schema, schema_filter = name or self._catalog.current_schema() or "", self._terms.schema_filter
        if schema_filter and not schema_filter.allows(schema):
            raise SchemaDeniedError(schema)
        return schema

    def records(self, topic: str, table: TableName | None = None) -> Sequence[Mapping[str, Any]]:
        """Refused under rules, a tenant or a filter, none of which could sift them."""
        return self._catalog.records(topic, table)

    def tables(self, schema: str | None = None) -> Sequence[Table]:
        if schema not in self._listed:
            self._listed[schema] = self._catalog.tables(self._stored_schema(schema))
        return self._listed[schema]

    def table(self, name: str) -> Table:
        """The table that an assistant means by `name`."""
        try:
            return find_table(name, self.tables(), self.dialect)
        except LoupeError as error:
            if error.kind is not ErrorKind.UNKNOWN_TABLE:
                raise
            # System schemas and other databases are in no listing until they are named.
            schema = split_table_name(name, self.dialect)[0]
            if schema and self._find_schema(schema):
                return find_table(name, self.tables(schema), self.dialect)
            for implicit in () if schema else self.capabilities.implicit_schemas:
                with suppress(LoupeError):
                    return find_table(name, self.tables(implicit), self.dialect)
            raise

    def with_row_estimates(self, tables: Sequence[Table]) -> list[Table]:
        """With the comments too, on engines where those cost a query each."""
        estimates, comments = self._catalog.estimate_rows(tables), self._catalog.comments(tables)
        return [
            self._terms.notes.on_table(
                replace(
                    table,
                    estimated_rows=estimates.get(table.name, table.estimated_rows),
                    comment=comments.get(table.name, table.comment),
                )
            )
            for table in tables
        ]

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        return [self._terms.notes.on_detail(detail) for detail in self._catalog.details(tables)]

    def outlines(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        return [self._terms.notes.on_detail(outline) for outline in self._catalog.outlines(tables)]

    def detail(self, name: str) -> TableDetail:
        return self.details(self.with_row_estimates([self.table(name)]))[0]

    def snapshot(self) -> Snapshot:
        """Every table's outline. Unlike all else here, it may lag by schema_cache_seconds."""
        return self._terms.schema_caches.snapshot((self._terms.rules, self._terms.tenant), self)

    def fingerprint(self, *, thorough: bool) -> object:
        return self._catalog.fingerprint(thorough=thorough)

    def ddl(self, table: Table) -> str:
        return self._catalog.ddl(table)

    def objects(self, kind: str, schema: str | None) -> Listing:
        if kind not in self.capabilities.object_kinds:
            kinds = ", ".join(("tables", *self.capabilities.object_kinds))
            raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"this database has no {kind}", f"Its kinds are: {kinds}.")
        return self._catalog.objects(kind, self._stored_schema(schema))

    def _session(self) -> Session:
        session = self._open_session()
        session.rules = self._terms.rules
        if self._terms.tenant:
            session.confine(self._terms.tenant)
        else:
            session.enter(self._terms.home)
        self._terms.rule_check.run_once(session.catalog)
        return session

    @property
    def _catalog(self) -> Catalog:
        if not self._known_catalog:
            catalog, rules, tenant = self._session().catalog, self._terms.rules, self._terms.tenant
            if schema_filter := self._terms.schema_filter:
                catalog = FilteredCatalog(catalog, schema_filter.allows)
            catalog = TenantCatalog(catalog, tenant.schema) if tenant else catalog
            self._known_catalog = ShieldedCatalog(catalog, rules, self.dialect) if rules else catalog
        return self._known_catalog

    def _walls(self) -> Walls | None:
        rules, tenant, schema_filter = self._terms.rules, self._terms.tenant, self._terms.schema_filter
        if (rules or tenant or schema_filter) and not self._known_walls:
            session, covers = self._session(), None
            if self.dialect.protection:
                covers = Covers(rules, self.dialect, session.catalog.relations, session.stored_code)
            self._known_walls = Walls(covers, tenant, session.catalog, schema_filter)
        return self._known_walls

    def _cover(self, table: TableName) -> Cover:
        walls = self._walls()
        return walls.covers.of_tables([table])[table] if walls and walls.covers else Cover(Relation(table))

    def _read(self, sql: str, params: Mapping[str, object]) -> Read:
        self.limits.check_sql_length(sql)
        return Read(sql, params, self.dialect, self._session, self._walls)

    def _find_schema(self, name: str) -> str | None:
        return find_schema(name, self._catalog.schemas(), self.dialect)

    def _stored_schema(self, name: str | None) -> str | None:
        if not name:
            return None
        if schema := self._find_schema(name):
            return schema
        advice = did_you_mean(name, self._catalog.schemas()) or "Leave schema out to see every table."
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"there is no schema named {name!r}", advice)

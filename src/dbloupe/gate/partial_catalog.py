"""Catalogues in which only some schemas exist."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from dbloupe.engines import Catalog, Listing
from dbloupe.gate.catalog_view import CatalogView
from dbloupe.guard.protection.confinement import SchemaDeniedError
from dbloupe.model.catalog import ForeignKey, Table, TableDetail


class FilteredCatalog(CatalogView):
    def __init__(self, catalog: Catalog, allows: Callable[[str], bool]) -> None:
        super().__init__(catalog)
        self._allows = allows

    def schemas(self) -> Sequence[str]:
        return list(filter(self._allows, self._catalog.schemas()))

    def tables(self, schema: str | None) -> Sequence[Table]:
        # A server may match the schema's name in any letter case.
        return [table for table in self._catalog.tables(schema) if self._allows(table.name.schema or "")]

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        return list(map(self._with_own_keys, self._catalog.details(self._checked(tables))))

    def outlines(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        return list(map(self._with_own_keys, self._catalog.outlines(self._checked(tables))))

    def ddl(self, table: Table) -> str:
        return self._catalog.ddl(*self._checked([table]))

    def _checked(self, tables: Sequence[Table]) -> Sequence[Table]:
        for schema in {table.name.schema or "" for table in tables}:
            if not self._allows(schema):
                raise SchemaDeniedError(schema)
        return tables

    def _with_own_keys(self, detail: TableDetail) -> TableDetail:
        def own(keys: Sequence[ForeignKey]) -> tuple[ForeignKey, ...]:
            return tuple(key for key in keys if all(self._allows(end.schema or "") for end in (key.table, key.target)))

        return replace(detail, foreign_keys=own(detail.foreign_keys), referenced_by=own(detail.referenced_by))


class TenantCatalog(FilteredCatalog):
    def __init__(self, catalog: Catalog, schema: str) -> None:
        super().__init__(catalog, lambda other: other == schema)
        self._schema = schema

    def schemas(self) -> Sequence[str]:
        return [self._schema]

    def tables(self, schema: str | None) -> Sequence[Table]:
        return super().tables(self._schema)

    def objects(self, kind: str, schema: str | None) -> Listing:
        listing = self._catalog.objects(kind, self._schema)
        return replace(listing, rows=[]) if kind == "databases" else listing

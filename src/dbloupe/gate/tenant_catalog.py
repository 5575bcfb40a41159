"""A catalogue in which only one schema exists."""

from collections.abc import Sequence
from dataclasses import replace

from dbloupe.engines import Catalog, Listing
from dbloupe.gate.catalog_view import CatalogView
from dbloupe.model.catalog import ForeignKey, Table, TableDetail


class TenantCatalog(CatalogView):
    def __init__(self, catalog: Catalog, schema: str) -> None:
        super().__init__(catalog)
        self._schema = schema

    def schemas(self) -> Sequence[str]:
        return [self._schema]

    def tables(self, schema: str | None) -> Sequence[Table]:
        # A server may match the schema's name in any letter case.
        return [table for table in self._catalog.tables(self._schema) if table.name.schema == self._schema]

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        return list(map(self._with_own_keys, self._catalog.details(tables)))

    def outlines(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        return list(map(self._with_own_keys, self._catalog.outlines(tables)))

    def ddl(self, table: Table) -> str:
        return self._catalog.ddl(table)

    def objects(self, kind: str, schema: str | None) -> Listing:
        listing = self._catalog.objects(kind, self._schema)
        return replace(listing, rows=[]) if kind == "databases" else listing

    def _with_own_keys(self, detail: TableDetail) -> TableDetail:
        def own(keys: Sequence[ForeignKey]) -> tuple[ForeignKey, ...]:
            return tuple(key for key in keys if key.table.schema == key.target.schema == self._schema)

        return replace(detail, foreign_keys=own(detail.foreign_keys), referenced_by=own(detail.referenced_by))

"""The base of catalogues that show a part of another."""

from collections.abc import Collection, Mapping, Sequence

from dbloupe.engines import Catalog
from dbloupe.model.catalog import Relation, ServerInfo, Table, TableName
from dbloupe.model.statement import Mention


class CatalogView(Catalog):
    """Passes on only what tells of no table but those that it is given. The rest is for each view to filter."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def server_info(self) -> ServerInfo:
        return self._catalog.server_info()

    def current_schema(self) -> str | None:
        return self._catalog.current_schema()

    def estimate_rows(self, tables: Sequence[Table]) -> Mapping[TableName, int]:
        return self._catalog.estimate_rows(tables)

    def comments(self, tables: Sequence[Table]) -> Mapping[TableName, str]:
        return self._catalog.comments(tables)

    def fingerprint(self, *, thorough: bool) -> object:
        return self._catalog.fingerprint(thorough=thorough)

    def relations(self, mentions: Collection[Mention]) -> Sequence[Relation]:
        """For the rules' own use."""
        return self._catalog.relations(mentions)

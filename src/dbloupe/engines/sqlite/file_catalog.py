"""The catalogue of a local file, where counting rows costs only time."""

from collections.abc import Mapping, Sequence

from dbloupe.engines.sqlite.catalog import SQLiteCatalog
from dbloupe.engines.sqlite.dialect import DIALECT
from dbloupe.model.catalog import Table, TableName
from dbloupe.model.errors import ErrorKind, LoupeError

# Counting walks every page, which takes a fraction of a second up to this size.
_LARGEST_FILE_COUNTED = 200_000_000
_LEAST_BYTES_PER_ROW = 6


class FileCatalog(SQLiteCatalog):
    def estimate_rows(self, tables: Sequence[Table]) -> Mapping[TableName, int]:
        [(file_bytes,)] = self._session.fetch("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        small = file_bytes <= _LARGEST_FILE_COUNTED
        estimates = {} if small else dict(super().estimate_rows(tables))
        for table in tables:
            if table.kind != "table" or table.name in estimates:
                continue
            name = DIALECT.quote(table.name.name)
            span = f"coalesce((SELECT max(_rowid_) FROM {name}) - (SELECT min(_rowid_) FROM {name}) + 1, 0)"
            rows = self._number(f"SELECT count(*) FROM {name}" if small else f"SELECT {span}")
            # Keys such as timestamps span far more than the file could hold, and say nothing.
            if rows is not None and rows <= file_bytes / _LEAST_BYTES_PER_ROW:
                estimates[table.name] = rows
        return estimates

    def fingerprint(self, *, thorough: bool) -> object:
        """A file that takes this one's place may have the same version, so the thorough one reads the definitions."""
        sql = "SELECT sql FROM sqlite_master" if thorough else "PRAGMA schema_version"
        return hash(tuple(self._session.fetch(sql)))

    def _number(self, sql: str) -> int | None:
        """None for a table with no rowid, or with a collation that only its own program has."""
        try:
            return int(self._session.fetch(sql)[0][0])
        except LoupeError as error:
            if error.kind not in {ErrorKind.UNKNOWN_COLUMN, ErrorKind.QUERY_FAILED}:
                raise
            return None

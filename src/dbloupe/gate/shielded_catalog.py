"""A catalogue in which what is hidden does not exist."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from dbloupe.config.access import AccessRules
from dbloupe.engines import Catalog, Dialect, Listing
from dbloupe.gate.catalog_view import CatalogView
from dbloupe.guard.effects import loosest_spelling
from dbloupe.guard.protection.cover import Cover
from dbloupe.guard.protection.covers import Covers
from dbloupe.model.catalog import Column, ForeignKey, Table, TableDetail, TableName
from dbloupe.model.diagnosis import Diagnosis
from dbloupe.model.errors import ErrorKind, LoupeError

_DDL_WITHHELD = "-- The owner withholds this definition."


class ShieldedCatalog(CatalogView):
    def __init__(self, catalog: Catalog, rules: AccessRules, dialect: Dialect) -> None:
        super().__init__(catalog)
        self._rules = rules
        # Functions are left aside: they can close a view to queries, but hide none of its columns.
        self._covers = Covers(rules, dialect, catalog.relations)

    def schemas(self) -> Sequence[str]:
        return [schema for schema in self._catalog.schemas() if not self._rules.hides_schema(schema)]

    def tables(self, schema: str | None) -> Sequence[Table]:
        return self._existing(self._catalog.tables(schema))

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        return self._shielded(self._catalog.details(tables))

    def outlines(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        outlines = self._catalog.outlines(tables)
        return self._shielded(outlines) if self._rules.hide_names else outlines

    def ddl(self, table: Table) -> str:
        text, cover = self._catalog.ddl(table), self._covers.of_tables([table.name])[table.name]
        return _DDL_WITHHELD if cover.hidden or self._secrets(None).shown_by(text) else text

    def objects(self, kind: str, schema: str | None) -> Listing:
        listing, secrets = self._catalog.objects(kind, schema), self._secrets(schema)

        def exists(row: Sequence[object]) -> bool:
            name = str(row[0]).rpartition(".")[2].strip('"`')
            if kind in {"schemas", "databases"}:
                return not self._rules.hides_schema(name)
            in_schema = str(row[0]).rpartition(".")[0].strip('"`')
            return not (
                self._rules.hides_schema(in_schema)
                or secrets.shown_by(" ".join(map(str, row)))
                or (kind == "sequences" and secrets.begins(name))
            )

        return Listing(listing.columns, list(filter(exists, listing.rows)))

    def diagnose(self, topic: str) -> Diagnosis:
        if self._rules.hide_names:
            raise LoupeError(ErrorKind.REFUSED, "a diagnosis would show names that are withheld")
        diagnosis = self._catalog.diagnose(topic)
        # Even without its strings, another session's SQL may hold a masked number.
        return replace(diagnosis, findings=[replace(finding, sql=None) for finding in diagnosis.findings])

    def _existing(self, listed: Sequence[Table]) -> list[Table]:
        tables = [table for table in listed if not self._rules.hides_table(table.name)]
        # A rule on columns may leave a table none. Otherwise only a table's kin can hide it.
        emptied = [rule for rule in self._rules.hide_columns if rule.column == "*"]
        doubtful = {each.name for each in tables if each.inherits or any(rule.is_about(each.name) for rule in emptied)}
        covers = self._covers.of_tables(doubtful | {table.part_of for table in tables if table.part_of})

        def exists(table: Table) -> bool:
            if table.name in doubtful and covers[table.name].is_absent:
                return False
            if not table.part_of or (whole := covers[table.part_of]).is_open:
                return True
            return (
                bool(whole.relation.descendants)
                and not whole.is_absent
                and not whole.has_telling_partitions
                and not whole.refusal
            )

        return list(filter(exists, tables))

    def _shielded(self, details: Sequence[TableDetail]) -> list[TableDetail]:
        keys = [key for detail in details for key in (*detail.foreign_keys, *detail.referenced_by)]
        ends = {end for key in keys for end in (key.table, key.target)}
        covers = self._covers.of_tables(ends | {detail.table.name for detail in details})
        return [_without_hidden(detail, covers) for detail in details]

    def _secrets(self, schema: str | None) -> "_Secrets":
        listings = [self._catalog.tables(each) for each in {None, schema}]
        tables = {table.name for listed in listings for table in listed}
        shown = {table.name for listed in listings for table in self._existing(listed)}
        with_rules = [name for name in shown if any(rule.is_about(name) for rule in self._rules.hide_columns)]
        return _Secrets(tables - shown, self._covers.of_tables(with_rules).values(), self._rules)


class _Secrets:
    """The names that free text, such as a definition, must not show."""

    def __init__(self, tables: Collection[TableName], covers: Iterable[Cover], rules: AccessRules) -> None:
        self._tables = {loosest_spelling(table.name) for table in tables}
        self._columns = [(loosest_spelling(cover.relation.name.name), cover.hidden) for cover in covers if cover.hidden]
        self._rules = rules

    def shown_by(self, text: str) -> bool:
        loose = loosest_spelling(text)
        names = set(re.findall(r"\w+", loose))

        def has(name: str) -> bool:
            return name in names if name.isidentifier() else name in loose

        pairs = re.findall(r'(\w+)["`]?\.["`]?(\w+)', text)
        return (
            any(map(has, self._tables))
            or any(has(table) and any(map(has, hidden)) for table, hidden in self._columns)
            # A table of another database, which no listing here has.
            or any(
                rule.schema != "*" and rule.is_about(TableName(*pair))
                for rule in self._rules.hide_tables
                for pair in pairs
            )
        )

    def begins(self, name: str) -> bool:
        """As a sequence's name does with its table's and column's."""
        columns = (f"{table}_{column}" for table, hidden in self._columns for column in hidden)
        return loosest_spelling(name).startswith(tuple(f"{each}_" for each in (*self._tables, *columns)))


def _without_hidden(detail: TableDetail, covers: Mapping[TableName, Cover]) -> TableDetail:
    cover = covers[detail.table.name]
    if cover.is_absent:
        return TableDetail(detail.table, ())

    def is_clean(*texts: str | None, of: Cover = cover) -> bool:
        loose = loosest_spelling(" ".join(filter(None, texts))) if of.hidden else ""
        return not any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", loose) for name in of.hidden)

    def is_whole(key: ForeignKey) -> bool:
        ends = (covers[key.table], key.columns), (covers[key.target], key.target_columns)
        return all(not end.is_absent and is_clean(*columns, of=end) for end, columns in ends)

    def shown(column: Column) -> Column:
        return structs.replace(
            column,
            default=column.default if is_clean(column.default) else None,
            generated=column.generated if is_clean(column.generated) else "an expression",
            is_masked=loosest_spelling(column.name) in cover.masked,
        )

    columns = detail.columns
    if cover.protected:
        columns = tuple(shown(each) for each in columns if loosest_spelling(each.name) not in cover.hidden)
    return TableDetail(
        detail.table,
        columns,
        detail.primary_key if is_clean(*detail.primary_key) else (),
        tuple(filter(is_whole, detail.foreign_keys)),
        tuple(filter(is_whole, detail.referenced_by)),
        tuple(
            each
            for each in detail.indexes
            if is_clean(each.where, each.name.replace("_", " "), *(key.text for key in each.keys))
        ),
        tuple(filter(is_clean, detail.checks)),
        detail.partitioned_by if is_clean(detail.partitioned_by) else None,
    )

"""The query that stands in place of a protected table."""

import re
from dataclasses import replace

from dbloupe.engines import Protection
from dbloupe.guard.effects import loosest_spelling
from dbloupe.guard.protection.cover import Cover
from dbloupe.guard.protection.edits import Edits
from dbloupe.guard.protection.names import Names, meant_by
from dbloupe.guard.protection.parsed import Reference
from dbloupe.guard.refusal import refusal
from dbloupe.model.catalog import Column
from dbloupe.model.errors import LoupeError

_TAKE_NO_ALIAS = frozenset({"SUMMARIZE", "PIVOT", "UNPIVOT", "PIVOT_WIDER", "PIVOT_LONGER"})
_PLAIN_SAMPLE = re.compile(r"TABLESAMPLE \w+ \( [0-9.]+ \)( REPEATABLE \( [0-9.]+ \))?", re.IGNORECASE)
# These have no equality.
_UNGROUPED_TYPES = re.compile(r"json|xml|point|polygon|circle|box|path|line|lseg")


class Projection:
    def __init__(self, names: Names, protection: Protection, reference: Reference, cover: Cover) -> None:
        self._names, self._tokens, self._quote = names, names.tokens, names.dialect.quote
        self._protection, self._reference, self._cover = protection, reference, cover
        self._table = names.dialect.spell_table(replace(cover.relation.name, bare=False))
        self._written = set(names.loose.values())

    def put_into(self, edits: Edits) -> None:
        tokens, reference, first, source = self._tokens, self._reference, self._reference.first, self._table
        if reference.needs_the_table:
            raise self._needs_the_table()
        if tokens[first - 1].key == "ONLY":
            first, source = first - 1, f"ONLY {source}"
        if reference.is_sampled and self._protection.samples_only_tables:
            source += f" {self._take_sample_clause(edits)}"
        text = f"(SELECT {', '.join(map(self._item, self._columns()))} FROM {source})"
        if reference.alias is None and tokens[first - 1].key not in _TAKE_NO_ALIAS:
            text += f" AS {self._quote(self._names.stored[reference.last])}"
            self._drop_schemas(edits)
        if tokens[first - 1].key == "TABLE":
            first, text = first - 1, f"SELECT * FROM {text}"
        # A * after the name takes in the tables that inherit from it, as the name alone does.
        edits.replace(first, reference.last + (tokens[reference.last + 1].key == "*"), text)
        self._complete_group_by(edits)
        self._spell_out_stars(edits)

    def _columns(self) -> list[Column]:
        """What * leaves out, or the account may not read, is there only if the statement asks for it."""
        relation, cover = self._cover.relation, self._cover
        usual = {each.name for each in relation.columns} - relation.forbidden_columns
        usual |= {each.name for each in relation.columns if loosest_spelling(each.name) in cover.masked}
        return [
            column
            for column in (*relation.columns, *relation.unlisted_columns)
            if (name := loosest_spelling(column.name)) not in cover.hidden
            and (column.name in usual or name in self._written)
        ]

    def _item(self, column: Column) -> str:
        name, is_masked = self._quote(column.name), loosest_spelling(column.name) in self._cover.masked
        return f"{self._protection.null_of(self._table, column) if is_masked else name} AS {name}"

    def _take_sample_clause(self, edits: Edits) -> str:
        start = (self._reference.alias or self._reference.last) + 1
        if not (clause := _PLAIN_SAMPLE.match(" ".join(token.text for token in self._tokens.all[start : start + 9]))):
            raise self._needs_the_table()
        edits.replace(start, start + clause[0].count(" "), "")
        return clause[0]

    def _drop_schemas(self, edits: Edits) -> None:
        """A projection is in no schema, so shop.users.id becomes users.id."""
        tokens, names = self._tokens, self._names
        for index, name in names.loose.items():
            if name == names.loose[self._reference.last] and tokens[index - 1].key == tokens[index + 1].key == ".":
                first = index
                while tokens[first - 1].key == ".":
                    first -= 2
                if meant_by(names.path(first, index), [self._cover.relation]):
                    edits.replace(first, index, tokens[index].text)

    def _complete_group_by(self, edits: Edits) -> None:
        """A projection has no primary key. The columns that depend on it are added, which changes no group."""
        names, reference = self._names, self._reference
        key = set(map(loosest_spelling, self._cover.relation.grouping_key))
        grouped = {names.loose.get(name): last for name, last in reference.group_keys}
        if not key or not key <= grouped.keys() or key & self._cover.protected:
            return
        has_star = any(
            token.key == "*" and self._tokens[index - 1].key != "(" for index, token in enumerate(self._tokens.all)
        )
        own = self._quote(names.stored[reference.alias or reference.last])
        for column in self._columns():
            name = loosest_spelling(column.name)
            if (
                name not in grouped
                and (has_star or name in self._written)
                and not _UNGROUPED_TYPES.fullmatch(column.type)
            ):
                edits.append(max(grouped.values()), f", {own}.{self._quote(column.name)}")

    def _spell_out_stars(self, edits: Edits) -> None:
        """In a projection, * would also take in a column such as rowid, which in the table it leaves out."""
        columns, unlisted = self._columns(), self._cover.relation.unlisted_columns
        listed = [self._quote(column.name) for column in columns if column not in unlisted]
        own = self._quote(self._names.stored[self._reference.alias or self._reference.last])
        for star in self._reference.stars if len(listed) < len(columns) else ():
            if star is None:
                reason = "cannot leave out a row's own id, which the statement also names, where columns are withheld"
                raise refusal("*", reason, "Name the columns, or write table.* for each table.")
            edits.replace(star, star, f"{own}." * (self._tokens[star - 1].key != ".") + f", {own}.".join(listed))

    def _needs_the_table(self) -> LoupeError:
        advice = "Leave out the hint, partition or sampling clause."
        return refusal(
            self._tokens[self._reference.last].text, "has columns that are withheld, so it is read whole", advice
        )

"""The owner's hide and mask rules."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from dbloupe.model.catalog import TableName
from dbloupe.model.errors import SettingsError

# A part may stand in quotes, as a reply spells it.
_PART = r'\s*(?:"(?:[^"]|"")+"|`[^`]+`|[^."`\s][^."`]*+)\s*'


@dataclass(frozen=True, slots=True)
class Rule:
    setting: str
    text: str
    schema: str
    table: str
    column: str | None

    @classmethod
    def read(cls, setting: str, text: str, form: str) -> Self:
        """`form` names the parts that follow the schema."""
        count = form.count(".") + 1
        found = re.fullmatch(rf"(?:({_PART})\.)?" + r"\.".join([f"({_PART})"] * count), text)
        if not found:
            raise SettingsError(f"each of {setting} reads {form} or schema.{form}, and {text[:100]!r} does not")
        schema, table, *column = map(_as_glob, found.groups(default="*"))
        return cls(setting, text, schema, table, column[0] if column else None)

    def is_about_schema(self, schema: str | None) -> bool:
        # Where schemas nest, the name of any of them stands for all that is within it.
        whole = (schema or "").casefold()
        return self.schema == "*" or any(fnmatchcase(part, self.schema) for part in {whole, *whole.split(".")})

    def is_about(self, table: TableName) -> bool:
        return fnmatchcase(table.name.casefold(), self.table) and self.is_about_schema(table.schema)

    def is_about_column(self, table: TableName, column: str) -> bool:
        return self.is_about(table) and fnmatchcase(column.casefold(), self.column or "*")


@dataclass(frozen=True, slots=True)
class AccessRules:
    hide_tables: tuple[Rule, ...] = ()
    hide_columns: tuple[Rule, ...] = ()
    mask_columns: tuple[Rule, ...] = ()

    @classmethod
    def read(cls, hide_tables: Iterable[str], hide_columns: Iterable[str], mask_columns: Iterable[str]) -> Self:
        return cls(
            tuple(Rule.read("hide_tables", text, "table") for text in hide_tables),
            tuple(Rule.read("hide_columns", text, "table.column") for text in hide_columns),
            tuple(Rule.read("mask_columns", text, "table.column") for text in mask_columns),
        )

    def __or__(self, other: "AccessRules") -> "AccessRules":
        return AccessRules(
            self.hide_tables + other.hide_tables,
            self.hide_columns + other.hide_columns,
            self.mask_columns + other.mask_columns,
        )

    def __bool__(self) -> bool:
        return self.hide_names or bool(self.mask_columns)

    @property
    def hide_names(self) -> bool:
        return bool(self.hide_tables or self.hide_columns)

    def hides_schema(self, schema: str) -> bool:
        return any(rule.table == "*" and rule.is_about_schema(schema) for rule in self.hide_tables)

    def hides_table(self, table: TableName) -> bool:
        return any(rule.is_about(table) for rule in self.hide_tables)

    def hides_column(self, table: TableName, column: str) -> bool:
        return any(rule.is_about_column(table, column) for rule in self.hide_columns)

    def masks_column(self, table: TableName, column: str) -> bool:
        return any(rule.is_about_column(table, column) for rule in self.mask_columns)

    def protects_column(self, table: TableName, column: str) -> bool:
        return self.hides_column(table, column) or self.masks_column(table, column)


def _as_glob(part: str) -> str:
    """Only * is a wildcard."""
    name = part.strip()
    name = name[1:-1].replace('""', '"') if name[0] in '"`' else name
    return re.sub(r"[\[?]", r"[\g<0>]", name.casefold())


@dataclass(frozen=True, slots=True)
class SchemaFilter:
    """The schemas that a caller may use: only those listed, or all others."""

    listed: frozenset[str]
    lists_the_allowed: bool

    def allows(self, schema: str) -> bool:
        return any(schema.upper() == name.upper() for name in self.listed) == self.lists_the_allowed

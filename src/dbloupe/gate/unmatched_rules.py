"""Finding the hide and mask rules that match nothing, which are probably typos."""

import logging
from collections.abc import Sequence

from dbloupe.config.access import AccessRules, Rule
from dbloupe.engines import Catalog
from dbloupe.model.catalog import Table

# Most rules match among the first few tables, so the rest need not be read.
_TABLES_AT_ONCE = 200


log = logging.getLogger(__name__)


class RuleCheck:
    """Tells the owner when the database is first used, since nothing connects at the start."""

    def __init__(self, connection: str, rules: AccessRules) -> None:
        self._connection, self._rules, self._is_due = connection, rules, bool(rules)

    def run_once(self, catalog: Catalog) -> None:
        if self._is_due:
            self._is_due = False
            for rule in unmatched_rules(self._rules, catalog):
                log.warning("connection %s: %r in %s matches nothing", self._connection, rule.text, rule.setting)


def unmatched_rules(rules: AccessRules, catalog: Catalog) -> list[Rule]:
    everything = (*rules.hide_tables, *rules.hide_columns, *rules.mask_columns)
    tables = list(catalog.tables(None))
    # A rule may name a schema that listings leave out.
    for schema in set(catalog.schemas()) - {table.name.schema for table in tables}:
        if any(rule.schema != "*" and rule.is_about_schema(schema) for rule in everything):
            tables += catalog.tables(schema)
    return [
        rule
        for rule in everything
        if not _matches(rule, [each for each in tables if rule.is_about(each.name)], catalog)
    ]


def _matches(rule: Rule, tables: Sequence[Table], catalog: Catalog) -> bool:
    if rule.column is None:
        return bool(tables)
    batches = (tables[start : start + _TABLES_AT_ONCE] for start in range(0, len(tables), _TABLES_AT_ONCE))
    outlines = (outline for batch in batches for outline in catalog.outlines(batch))
    return any(rule.is_about_column(each.table.name, column.name) for each in outlines for column in each.columns)

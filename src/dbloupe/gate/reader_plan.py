"""What an account may read by itself, without dbloupe in between, if the hide and mask rules are to hold."""

import re
from collections.abc import Iterator, Sequence

from dbloupe.config.access import AccessRules
from dbloupe.engines import Dialect, Session
from dbloupe.guard.effects import loosest_spelling
from dbloupe.guard.protection.cover import Cover
from dbloupe.guard.protection.covers import Covers
from dbloupe.model.account import Readable, Withheld
from dbloupe.model.catalog import Table

# A terminal acts on control characters, and some SQL shells take a backslash for an escape even within quotes.
_UNSAFE = re.compile(r"[\\\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_HIDDEN = "is hidden"


def judge_tables(session: Session, rules: AccessRules, dialect: Dialect) -> Iterator[Readable | Withheld]:
    tables = sorted(session.catalog.tables(None), key=lambda table: (table.name.schema or "", table.name.name))
    if not rules:
        yield from map(Readable, tables)
        return
    covers = Covers(rules, dialect, session.catalog.relations, session.stored_code)
    by_name = covers.of_tables(table.name for table in tables)
    # Not the covers' columns, which also have those that no GRANT can name.
    for outline in session.catalog.outlines(tables):
        yield _judge(outline.table, [column.name for column in outline.columns], by_name[outline.table.name], rules)


def stays_text(name: str, dialect: Dialect) -> bool:
    """Some dialects have no way to write their own quote within a name."""
    token = dialect.lexicon.pattern.match(quoted := dialect.quote(name))
    return bool(name and token and token[0] == quoted and not _UNSAFE.search(name))


def _judge(table: Table, columns: Sequence[str], cover: Cover, rules: AccessRules) -> Readable | Withheld:
    if cover.is_absent or cover.refusal:
        return Withheld(table, cover.refusal or _HIDDEN)
    if cover.has_telling_partitions:
        return Withheld(table, "is partitioned by a column that is withheld, and a row's partition would tell of it")
    protected = tuple(name for name in columns if loosest_spelling(name) in cover.protected)
    # A column that a rule names may be added later.
    is_named = any(rule.is_about(table.name) for rule in (*rules.hide_columns, *rules.mask_columns))
    if not cover.protected and not (is_named and cover.relation.query is None):
        return Readable(table)
    if shown := tuple(name for name in columns if name not in protected):
        return Readable(table, shown, protected)
    return Withheld(table, "has no column that may be read")

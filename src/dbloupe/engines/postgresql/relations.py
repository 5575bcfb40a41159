"""The tables and views that a statement's names may mean, with their parents and children."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from dbloupe.model.catalog import Column, Relation, TableName
from dbloupe.model.statement import Mention

_SYSTEM_COLUMNS = (Column("ctid", ""), Column("xmin", ""), Column("xmax", ""))
_SYSTEM_SCHEMA = re.compile(r"pg_.*|information_schema|_timescaledb_.*")
# The cast to name cuts a long name just as the parser does. With an underscore before it, a name is the array type's.
_RELATIONS = """
SELECT c.oid, n.nspname, c.relname, pg_table_is_visible(c.oid), current_database(), asked,
       CASE WHEN c.relkind IN ('v', 'm') AND c.oid >= 16384 THEN pg_get_viewdef(c.oid) END,
       c.relkind = 'p' OR c.relhassubclass OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid),
       a.names, a.types, a.expressions, a.readable, a.key
FROM unnest(?::text[]) asked
JOIN pg_class c ON c.relname = ANY(ARRAY[asked, substring(asked FROM '^_(.+)')]::name[])
JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (
    SELECT array_agg(attname ORDER BY attnum) AS names,
           array_agg(CASE WHEN attgenerated <> '' THEN pg_get_expr(adbin, adrelid) END ORDER BY attnum) AS expressions,
           array_agg(atttypid::regtype::text ORDER BY attnum) AS types,
           array_agg(has_column_privilege(c.oid, attnum, 'SELECT') ORDER BY attnum) AS readable,
           array_agg(attname) FILTER (WHERE attnum IN (
               SELECT unnest(conkey) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')) AS key
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) a
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f', 't', 'S') AND c.relpersistence <> 't'
"""
# The direction is -1 for an ancestor, 1 for a descendant and 0 for the table itself.
_FAMILIES = """
WITH RECURSIVE family(member, relative, direction) AS (
    SELECT oid, oid, 0 FROM unnest(?::oid[]) oid
    UNION
    SELECT member, step.* FROM family, LATERAL (
        SELECT inhparent, -1 FROM pg_inherits WHERE inhrelid = relative AND direction <= 0
        UNION ALL SELECT inhrelid, 1 FROM pg_inherits WHERE inhparent = relative AND direction >= 0) step)
SELECT member, direction, n.nspname, c.relname, CASE c.relkind WHEN 'p' THEN pg_get_partkeydef(c.oid) ELSE '' END
FROM family JOIN pg_class c ON c.oid = relative JOIN pg_namespace n ON n.oid = c.relnamespace
"""


def relations(fetch: Callable[..., list[Any]], mentions: Collection[Mention]) -> list[Relation]:
    found, spellings, in_a_family = {}, defaultdict(list), set()
    for oid, schema, name, visible, database, asked, query, has_family, *lists, key in fetch(
        _RELATIONS, list({mention.name for mention in mentions})
    ):
        rows = list(zip(*(each or () for each in lists), strict=True))
        found[oid] = Relation(
            TableName(schema, name, visible),
            tuple(Column(column, kind, generated=expression) for column, kind, expression, _ in rows),
            grouping_key=tuple(key or ()),
            forbidden_columns=frozenset(column for column, _, _, is_readable in rows if not is_readable),
            query=query,
            is_system=bool(_SYSTEM_SCHEMA.fullmatch(schema)),
            paths=((database, schema),),
        )
        spellings[oid].append(asked)
        in_a_family |= {oid} if has_family else set()
    relatives, keys = defaultdict(list), defaultdict(set)
    for oid, direction, schema, name, key in fetch(_FAMILIES, list(in_a_family)) if in_a_family else ():
        relatives[oid, direction].append(TableName(schema, name))
        # Without the method's name, which may also be a column's.
        keys[oid, direction < 0].add(key.partition(" ")[2])
    return [
        replace(
            relation,
            unlisted_columns=(Column("tableoid", "", generated=" ".join(keys[oid, False])), *_SYSTEM_COLUMNS),
            ancestors=tuple(relatives[oid, -1]),
            descendants=tuple(relatives[oid, 1]),
            key_above=" ".join(keys[oid, True]),
            key_within=" ".join(keys[oid, False]),
            spellings=tuple(spellings[oid]),
        )
        for oid, relation in found.items()
    ]

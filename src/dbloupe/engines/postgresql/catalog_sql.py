"""The queries behind PostgreSQL's catalogue, for version 12 and later. Each takes one value at most."""

# The schemas that the role may use: the one asked for, or all but the system's and TimescaleDB's chunk storage.
_IN_SCHEMA = """
coalesce(n.nspname = ?::name, n.nspname !~ '^(pg_|information_schema$|_timescaledb_)')
AND has_schema_privilege(n.oid, 'USAGE')"""

# A partition is read through its root.
_IS_READABLE = """(
    {0}.relispartition AND has_any_column_privilege(pg_partition_root({0}.oid), 'SELECT')
    OR has_any_column_privilege({0}.oid, 'SELECT'))"""

SERVER = """
SELECT current_setting('server_version'), current_user, current_setting('is_superuser') = 'on', (
    SELECT string_agg(rolname, ', ' ORDER BY rolname) FROM pg_roles
    WHERE pg_has_role(oid, 'MEMBER') AND rolname IN (
        'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend',
        'pg_write_all_data'))
"""

SCHEMA_NAMES = "SELECT nspname FROM pg_namespace WHERE has_schema_privilege(oid, 'USAGE') ORDER BY 1"

# Until a table's first ANALYZE, the statistics collector's count is the only estimate.
TABLES = f"""
SELECT c.oid, n.nspname, c.relname, pg_table_is_visible(c.oid), c.relkind,
       CASE WHEN c.relkind = 'v' THEN NULL
            WHEN c.reltuples > 0 THEN c.reltuples::int8
            ELSE nullif(pg_stat_get_live_tuples(c.oid), CASE WHEN c.reltuples < 0 THEN 0 END) END,
       d.description, CASE WHEN c.relispartition THEN pg_partition_root(c.oid)::oid END,
       NOT c.relispartition AND c.oid IN (SELECT inhrelid FROM pg_inherits)
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_description d ON d.objoid = c.oid AND d.classoid = 'pg_class'::regclass AND d.objsubid = 0
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {_IN_SCHEMA} AND {_IS_READABLE.format("c")}
"""
DENIED_TABLES = f"""
SELECT c.oid, n.nspname, c.relname, pg_table_is_visible(c.oid), c.relkind
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND coalesce(n.nspname = ?::name, n.nspname !~ '^pg_')
  AND NOT (has_schema_privilege(n.oid, 'USAGE') AND {_IS_READABLE.format("c")})
"""

# An enum may stand behind a domain or an array.
COLUMNS = """
SELECT a.attrelid, a.attname, format_type(a.atttypid, a.atttypmod), NOT (a.attnotnull OR t.typnotnull),
       CASE WHEN a.attgenerated = '' THEN pg_get_expr(f.adbin, f.adrelid) END,
       CASE WHEN a.attidentity <> '' THEN 'identity' WHEN a.attgenerated <> '' THEN pg_get_expr(f.adbin, f.adrelid) END,
       d.description, e.labels, a.attnum
FROM pg_attribute a
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_attrdef f ON f.adrelid = a.attrelid AND f.adnum = a.attnum
LEFT JOIN pg_description d ON d.objoid = a.attrelid AND d.classoid = 'pg_class'::regclass AND d.objsubid = a.attnum
LEFT JOIN (SELECT enumtypid, array_agg(enumlabel ORDER BY enumsortorder) AS labels FROM pg_enum GROUP BY 1) e
       ON e.enumtypid = coalesce(nullif(t.typbasetype, 0), nullif(t.typelem, 0), t.oid)
WHERE a.attrelid = ANY(?::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum
"""

INDEXES = """
SELECT i.indrelid, c.relname, i.indisunique, i.indisprimary, m.amname, pg_get_expr(i.indpred, i.indrelid, true),
       k.texts, k.expressions, k.descending
FROM pg_index i
JOIN pg_class c ON c.oid = i.indexrelid
JOIN pg_am m ON m.oid = c.relam,
LATERAL (
    SELECT array_agg(coalesce(a.attname::text, pg_get_indexdef(i.indexrelid, place + 1, true)) ORDER BY place) AS texts,
           array_agg(a.attname IS NULL ORDER BY place) AS expressions,
           array_agg(i.indoption[place] & 1 = 1 ORDER BY place) AS descending
    FROM generate_series(0, i.indnkeyatts - 1) place
    LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[place]) k
WHERE i.indrelid = ANY(?::oid[]) AND i.indisvalid
ORDER BY c.relname
"""

CHECKS = """
SELECT conrelid, pg_get_expr(conbin, conrelid, true) FROM pg_constraint
WHERE conrelid = ANY(?::oid[]) AND contype = 'c' ORDER BY conname
"""

PARTITION_KEYS = (
    "SELECT partrelid, pg_get_partkeydef(partrelid) FROM pg_partitioned_table WHERE partrelid = ANY(?::oid[])"
)

_KEY_COLUMNS = """ARRAY(
    SELECT a.attname FROM unnest(k.{0}) WITH ORDINALITY part(number, place)
    JOIN pg_attribute a ON a.attrelid = k.{1} AND a.attnum = part.number ORDER BY part.place)"""

# A key on a partitioned table is copied for each partition; the copies have a parent.
FOREIGN_KEYS = f"""
WITH asked AS (SELECT unnest(?::oid[]) AS oid)
SELECT k.conrelid, k.confrelid, k.conname, k.confdeltype, k.confupdtype,
       {_KEY_COLUMNS.format("conkey", "conrelid")}, {_KEY_COLUMNS.format("confkey", "confrelid")},
       sn.nspname, s.relname, pg_table_is_visible(s.oid), tn.nspname, t.relname, pg_table_is_visible(t.oid)
FROM pg_constraint k
JOIN pg_class s ON s.oid = k.conrelid JOIN pg_namespace sn ON sn.oid = s.relnamespace
JOIN pg_class t ON t.oid = k.confrelid JOIN pg_namespace tn ON tn.oid = t.relnamespace
WHERE k.contype = 'f' AND k.conparentid = 0
  AND (k.conrelid IN (SELECT oid FROM asked) OR k.confrelid IN (SELECT oid FROM asked))
ORDER BY sn.nspname, s.relname, k.conname
"""

# Primary keys too, whose target is 0. To name the columns here would cost more than all the rest of a catalogue.
KEYS_BY_NUMBER = """
SELECT conrelid, conkey, confrelid, confkey FROM pg_constraint
WHERE conrelid = ANY(?::oid[]) AND contype IN ('p', 'f') ORDER BY conname
"""

# PostgreSQL keeps no CREATE TABLE text, so it is put together from the parts.
DDL = """
WITH c AS (SELECT * FROM pg_class WHERE oid = ?::oid)
SELECT 0, CASE
    WHEN c.relkind IN ('v', 'm') THEN format(
        E'CREATE %sVIEW %s AS\\n%s', CASE c.relkind WHEN 'm' THEN 'MATERIALIZED ' END, c.oid::regclass,
        pg_get_viewdef(c.oid, true))
    WHEN c.relispartition THEN format(
        'CREATE TABLE %s PARTITION OF %s %s', c.oid::regclass,
        (SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = c.oid), pg_get_expr(c.relpartbound, c.oid))
    ELSE format(
        E'CREATE %sTABLE %s (\\n  %s\\n)%s%s', CASE c.relkind WHEN 'f' THEN 'FOREIGN ' END, c.oid::regclass,
        array_to_string(ARRAY(
            SELECT concat_ws(' ', quote_ident(a.attname), format_type(a.atttypid, a.atttypmod),
                CASE a.attidentity WHEN 'a' THEN 'GENERATED ALWAYS AS IDENTITY'
                                   WHEN 'd' THEN 'GENERATED BY DEFAULT AS IDENTITY' END,
                CASE WHEN a.attgenerated = '' THEN 'DEFAULT ' || pg_get_expr(f.adbin, f.adrelid)
                     ELSE format('GENERATED ALWAYS AS (%s) %s', pg_get_expr(f.adbin, f.adrelid),
                                 CASE a.attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END,
                CASE WHEN a.attnotnull THEN 'NOT NULL' END)
            FROM pg_attribute a LEFT JOIN pg_attrdef f ON f.adrelid = a.attrelid AND f.adnum = a.attnum
            WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
        ) || ARRAY(
            SELECT format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid, true)) FROM pg_constraint
            WHERE conrelid = c.oid AND contype IN ('p', 'u', 'f', 'c', 'x') AND conparentid = 0
            ORDER BY contype <> 'p', conname
        ), E',\\n  '),
        (SELECT ' INHERITS (' || string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) || ')'
         FROM pg_inherits WHERE inhrelid = c.oid),
        (SELECT ' SERVER ' || quote_ident(s.srvname)
         FROM pg_foreign_table t JOIN pg_foreign_server s ON s.oid = t.ftserver WHERE t.ftrelid = c.oid))
    END || coalesce(' PARTITION BY ' || pg_get_partkeydef(c.oid), '')
FROM c
UNION ALL
SELECT 1, pg_get_indexdef(i.indexrelid) FROM pg_index i JOIN c ON c.oid = i.indrelid
WHERE NOT c.relispartition
  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = i.indexrelid AND conrelid = c.oid AND contype <> 'f')
UNION ALL
SELECT 2, pg_get_triggerdef(t.oid, true) FROM pg_trigger t JOIN c ON c.oid = t.tgrelid WHERE NOT t.tgisinternal
ORDER BY 1, 2
"""

# A catalogue row's xmin is the transaction that last changed it. Temporary tables come and go, and are in no listing.
_VERSIONS = "SELECT count(*), sum({0}.xmin::text::int8) FROM {1}"
_LASTING = "c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'"
QUICK_FINGERPRINT = _VERSIONS.format("c", f"pg_class c WHERE {_LASTING}")
THOROUGH_FINGERPRINT = " UNION ALL ".join(
    [
        QUICK_FINGERPRINT,
        _VERSIONS.format("a", f"pg_attribute a JOIN pg_class c ON c.oid = a.attrelid WHERE attnum > 0 AND {_LASTING}"),
        _VERSIONS.format("k", f"pg_constraint k JOIN pg_class c ON c.oid = k.conrelid WHERE {_LASTING}"),
        *(_VERSIONS.format(name, name) for name in ("pg_description", "pg_enum", "pg_namespace", "pg_auth_members")),
    ]
)

_CLASS_NAME = "n.nspname, c.relname, pg_table_is_visible(c.oid)"
_CLASSES = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"

# For each kind, its columns and its query. A query begins with the three parts of a `TableName`.
OBJECTS = {
    "schemas": (
        ("name", "owner", "comment"),
        f"""SELECT NULL, n.nspname, true, pg_get_userbyid(n.nspowner), obj_description(n.oid, 'pg_namespace')
        FROM pg_namespace n WHERE {_IN_SCHEMA} ORDER BY 2""",
    ),
    "databases": (
        ("name", "current", "comment"),
        """SELECT NULL, datname, true, datname = current_database(), shobj_description(oid, 'pg_database')
        FROM pg_database WHERE NOT datistemplate AND has_database_privilege(oid, 'CONNECT')
        ORDER BY 2""",
    ),
    "indexes": (
        ("name", "table", "unique", "definition"),
        f"""SELECT {_CLASS_NAME}, i.indrelid::regclass::text, i.indisunique,
               substring(pg_get_indexdef(c.oid) FROM ' USING (.*)')
        FROM {_CLASSES} JOIN pg_index i ON i.indexrelid = c.oid
        WHERE NOT c.relispartition AND has_any_column_privilege(i.indrelid, 'SELECT') AND {_IN_SCHEMA} ORDER BY 1, 2""",
    ),
    "sequences": (
        ("name", "type", "last_value", "increment", "max_value", "cycles"),
        f"""SELECT {_CLASS_NAME}, s.seqtypid::regtype::text,
               CASE WHEN has_sequence_privilege(c.oid, 'SELECT, USAGE') THEN pg_sequence_last_value(c.oid) END,
               s.seqincrement, s.seqmax, s.seqcycle
        FROM {_CLASSES} JOIN pg_sequence s ON s.seqrelid = c.oid
        WHERE {_IN_SCHEMA} AND (has_sequence_privilege(s.seqrelid, 'SELECT, USAGE') OR NOT EXISTS (
            SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid
              AND d.refobjsubid > 0 AND NOT has_any_column_privilege(d.refobjid, 'SELECT')))
        ORDER BY 1, 2""",
    ),
    "routines": (
        ("name", "kind", "arguments", "returns", "comment"),
        f"""SELECT n.nspname, p.proname, pg_function_is_visible(p.oid),
               CASE p.prokind WHEN 'p' THEN 'procedure' WHEN 'a' THEN 'aggregate' ELSE 'function' END,
               pg_get_function_arguments(p.oid), pg_get_function_result(p.oid), obj_description(p.oid, 'pg_proc')
        FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
        WHERE {_IN_SCHEMA} AND NOT EXISTS (
            SELECT FROM pg_depend d WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e')
        ORDER BY 1, 2, 5""",
    ),
    "triggers": (
        ("name", "table", "definition"),
        f"""SELECT NULL, t.tgname, true, c.oid::regclass::text, pg_get_triggerdef(t.oid, true)
        FROM {_CLASSES} JOIN pg_trigger t ON t.tgrelid = c.oid
        WHERE NOT t.tgisinternal AND NOT c.relispartition AND has_any_column_privilege(c.oid, 'SELECT')
          AND {_IN_SCHEMA} ORDER BY 4, 2""",
    ),
    "inheritance": (
        ("name", "parent", "partition_bounds"),
        f"""SELECT {_CLASS_NAME}, i.inhparent::regclass::text, pg_get_expr(c.relpartbound, c.oid)
        FROM {_CLASSES} JOIN pg_inherits i ON i.inhrelid = c.oid
        WHERE c.relkind IN ('r', 'p', 'f') AND {_IS_READABLE.format("c")} AND {_IN_SCHEMA} ORDER BY 4, 1, 2""",
    ),
}

"""The catalogue's queries. Their sources are named in full, since a macro in the file may have the same name."""

_AMONG = "IN (SELECT unnest(?::BIGINT[]))"

SCHEMAS = """
    SELECT oid, database_name, schema_name, parent_schema_oid FROM system.main.duckdb_schemas()
    WHERE database_name <> 'temp' AND (database_name, schema_name) <> ('system', 'main') ORDER BY oid
"""
TABLES = f"""
    FROM (
        SELECT schema_oid, table_name, 'table', estimated_size, comment, table_oid, schema_name
        FROM system.main.duckdb_tables()
        UNION ALL
        SELECT schema_oid, view_name, 'view', NULL, comment, view_oid, schema_name FROM system.main.duckdb_views()
    )
    SELECT * EXCLUDE schema_name WHERE schema_oid {_AMONG} ORDER BY schema_name <> 'main', schema_name, table_name
"""
COLUMNS = f"""
    SELECT table_oid, column_name, data_type, is_nullable, column_default, generation_expression, comment
    FROM system.main.duckdb_columns() WHERE table_oid {_AMONG} ORDER BY table_oid, column_index
"""
CONSTRAINTS = f"""
    SELECT table_oid, constraint_type, constraint_name, constraint_column_names, expression
    FROM system.main.duckdb_constraints()
    WHERE constraint_type IN ('PRIMARY KEY', 'UNIQUE', 'CHECK') AND table_oid {_AMONG} ORDER BY constraint_index
"""
# A key's target is kept as it was typed, in any letter case.
FOREIGN_KEYS = """
    WITH targets AS (
        SELECT schema_oid, table_name, list(column_name) AS names FROM system.main.duckdb_columns() GROUP BY ALL
    )
    SELECT schema_oid, constraint_name, k.table_name, constraint_column_names, t.table_name,
           [[name FOR name IN t.names IF lower(name) = lower(typed)][1] FOR typed IN referenced_column_names]
    FROM system.main.duckdb_constraints() k JOIN targets t USING (schema_oid)
    WHERE constraint_type = 'FOREIGN KEY' AND lower(t.table_name) = lower(referenced_table)
    ORDER BY k.table_name, constraint_index
"""
INDEXES = f"""
    SELECT table_oid, index_name, is_unique, expressions::VARCHAR[] FROM system.main.duckdb_indexes()
    WHERE table_oid {_AMONG} ORDER BY index_name
"""
DDL = """
    FROM (
        SELECT table_oid, 1 AS place, sql FROM system.main.duckdb_tables()
        UNION ALL SELECT view_oid, 1, sql FROM system.main.duckdb_views()
        UNION ALL SELECT table_oid, 2, sql FROM system.main.duckdb_indexes()
    )
    SELECT sql WHERE table_oid = ? AND sql IS NOT NULL ORDER BY place, sql
"""

# The guard reads a Unicode space as a space, where DuckDB may take it for part of a name.
RELATIONS = """
    FROM (
        SELECT schema_oid, database_name, table_name, table_oid, internal, NULL AS sql FROM system.main.duckdb_tables()
        UNION ALL SELECT schema_oid, database_name, view_name, view_oid, internal, sql FROM system.main.duckdb_views()
    )
    SELECT *, [table_name] || regexp_split_to_array(table_name, '[\\xa0\\x{2000}-\\x{3000}\\p{Cf}]') AS spellings
    WHERE list_has_any([lower(each) FOR each IN spellings], [lower(each) FOR each IN ?::VARCHAR[]])
"""

# For each kind, the listing's headings and its query. The query's first column is the schema's identifier.
OBJECTS = {
    "schemas": (
        ("name", "comment"),
        f"SELECT oid, comment FROM system.main.duckdb_schemas() WHERE oid {_AMONG} ORDER BY schema_name",
    ),
    "indexes": (
        ("name", "table", "definition"),
        f"""SELECT schema_oid, index_name, table_name, sql FROM system.main.duckdb_indexes()
            WHERE schema_oid {_AMONG} ORDER BY schema_name, index_name""",
    ),
    "sequences": (
        ("name", "start", "increment", "last_value", "comment"),
        f"""SELECT schema_oid, sequence_name, start_value, increment_by, last_value, comment
            FROM system.main.duckdb_sequences() WHERE schema_oid {_AMONG} ORDER BY schema_name, sequence_name""",
    ),
    "triggers": (
        ("name", "table", "definition"),
        f"""SELECT schema_oid, trigger_name, table_name, sql FROM system.main.duckdb_triggers()
            WHERE schema_oid {_AMONG} ORDER BY schema_name, trigger_name""",
    ),
    "routines": (
        ("name", "kind", "arguments", "definition", "comment"),
        f"""SELECT s.oid, function_name, replace(function_type, '_', ' '), array_to_string(parameters, ', '),
                   macro_definition, f.comment
            FROM system.main.duckdb_functions() f JOIN system.main.duckdb_schemas() s USING (database_name, schema_name)
            WHERE s.oid {_AMONG} ORDER BY schema_name, function_name, parameters""",
    ),
}

"""Trino's tokens and its reading statements."""

from dbloupe.engines.dialect import DOUBLE_QUOTED, SINGLE_QUOTED, Dialect, Form, Lexicon, ascii_lower, words
from dbloupe.engines.trino.phrasebook import PHRASEBOOK

_COMMENT = r"--[^\r\n]*+|/\*.*?\*/"
_GAP = rf"(?>[ \t\r\n]++|{_COMMENT})"


class CatalogSchema(str):
    """A schema together with its catalog. As text it is the two of them, spelt for SQL."""

    catalog: str
    name: str

    def __new__(cls, catalog: str, name: str) -> "CatalogSchema":
        schema = super().__new__(cls, f"{DIALECT.spell(catalog)}.{DIALECT.spell(name)}")
        schema.catalog, schema.name = catalog, name
        return schema


class TrinoDialect(Dialect):
    def spell_schema(self, schema: str) -> str:
        return str(schema) if isinstance(schema, CatalogSchema) else self.spell(schema)


DIALECT = TrinoDialect(
    lexicon=Lexicon(
        space=r"[ \t\r\n]++",
        comment=_COMMENT,
        # The body of a Python function stands between $$. A server too old for those rejects any $.
        string=rf"{SINGLE_QUOTED}|\$\$.*?\$\$",
        # A backtick may stay a symbol, since Trino rejects the whole statement for one.
        quoted_name=DOUBLE_QUOTED,
        unclosed=r"""['"]|/\*|\$\$""",
        number=r"0[xXoObB][0-9A-Fa-f_]++|(?:[0-9][0-9_]*+(?:\.[0-9_]*+)?|\.[0-9][0-9_]*+)(?:[eE][+-]?[0-9]++)?",
        word=r"[A-Za-z_][A-Za-z0-9_]*+",
        refused={
            # Before AS or a parenthesis, "session" only names a query.
            rf'(?i:WITH{_GAP}++SESSION\b(?={_GAP}*+(?!AS\b)[\w"]))': (
                "changes settings, the limits on time and memory among them"
            ),
        },
        fold=ascii_lower,
    ),
    phrasebook=PHRASEBOOK,
    statements={
        **dict.fromkeys(("SELECT", "VALUES", "TABLE"), Form.QUERY),
        "WITH": Form.WITH,
        # Such a function can only compute, and Trino's grammar lets nothing but a query follow it.
        "WITH FUNCTION": Form.QUERY,
        **dict.fromkeys(("SHOW", "DESCRIBE", "DESC"), Form.COMMAND),
        "EXPLAIN": Form.EXPLAIN,
    },
    explain_options=words("ANALYZE VERBOSE"),
    # By the last name alone, since the server's path may find them without catalog.system before it.
    refused_functions={
        "(raw_|native_)?query": "hands its text to another database, where neither lock holds",
        "procedure": "runs a procedure in another database, where neither lock holds",
        "sheet": "reads any spreadsheet, also outside the catalog",
    },
    reserved_words=words("""
        ALTER AND AS AUTO BETWEEN BY CASE CAST CONSTRAINT CREATE CROSS CUBE CURRENT_CATALOG CURRENT_DATE CURRENT_PATH
        CURRENT_ROLE CURRENT_SCHEMA CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER DEALLOCATE DELETE DESCRIBE DISTINCT DROP
        ELSE END ESCAPE EXCEPT EXECUTE EXISTS EXTRACT FALSE FOR FROM FULL GROUP GROUPING HAVING IN INNER INSERT
        INTERSECT INTO IS JOIN JSON_ARRAY JSON_EXISTS JSON_OBJECT JSON_QUERY JSON_TABLE JSON_VALUE LEFT LIKE LISTAGG
        LOCALTIME LOCALTIMESTAMP NATURAL NORMALIZE NOT NULL ON OR ORDER OUTER PREPARE RECURSIVE RIGHT ROLLUP SELECT SKIP
        TABLE THEN TRIM TRUE UESCAPE UNION UNNEST USING VALUES WHEN WHERE WITH
    """),
)

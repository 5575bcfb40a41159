"""PostgreSQL's tokens and its reading statements. The session pins `standard_conforming_strings` on."""

import re
import sys

from dbloupe.engines.dialect import (
    DOLLAR_QUOTED,
    DOLLAR_TAG,
    DOUBLE_QUOTED,
    SINGLE_QUOTED,
    Dialect,
    Form,
    Lexicon,
    Protection,
    Writing,
    ascii_lower,
    strip_quotes,
    words,
)
from dbloupe.engines.postgresql.phrasebook import PHRASEBOOK
from dbloupe.model.catalog import Column

_SPACE = r"[ \t\n\r\f\v]"
_LINE_COMMENT = r"--[^\n\r]*+"
# Strings with only a line break between them are one string, and the first one's E holds for all of it.
_CONTINUATION = rf"'(?:[ \t\f\v]|{_LINE_COMMENT})*+[\n\r](?:{_SPACE}|{_LINE_COMMENT})*+'"
_ESCAPE_STRING = rf"[eE]'(?:[^'\\]++|\\.|''|{_CONTINUATION})*+'"
_UNICODE_NAME = rf"[uU]&{DOUBLE_QUOTED}"
_UESCAPE = rf"{_SPACE}*+(?i:UESCAPE)"
_PLAIN_UESCAPE = rf"{_UESCAPE}{_SPACE}*+'[^']'"
_UNICODE_NAME_PARTS = re.compile(rf"[uU]&({DOUBLE_QUOTED})(?:.*'(.)')?", re.DOTALL)

_ROW_LOCK = "locks rows against writers"


def _unquote(text: str) -> str:
    parts = _UNICODE_NAME_PARTS.fullmatch(text)
    if not parts:
        return strip_quotes(text)
    escape = re.escape(parts[2] or "\\")

    def decode(found: re.Match[str]) -> str:
        digits = found[1] or found[2]
        return chr(min(max(int(digits, 16), 1), sys.maxunicode)) if digits else found[0][0]

    name = re.sub(rf"{escape}(?:([0-9A-Fa-f]{{4}})|\+([0-9A-Fa-f]{{6}})|{escape})", decode, strip_quotes(parts[1]))
    # Two escapes may be the halves of one character.
    return name.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _null_of(table: str, column: Column) -> str:
    """A field of a null row, since a cast to a domain may fail its NOT NULL."""
    return f"(NULL::{table}).{DIALECT.quote(column.name)}" if column.type else "NULL"


DIALECT: Dialect = Dialect(
    lexicon=Lexicon(
        space=_SPACE + "++",
        comment=_LINE_COMMENT,
        nested_comments=True,
        string=rf"{_ESCAPE_STRING}|{SINGLE_QUOTED}|{DOLLAR_QUOTED}",
        quoted_name=rf"{_UNICODE_NAME}(?:{_PLAIN_UESCAPE})?|{DOUBLE_QUOTED}",
        unclosed=rf"""[eE]?'|"|{DOLLAR_TAG}""",
        refused={
            rf"{_UNICODE_NAME}(?!{_PLAIN_UESCAPE})(?:{_UESCAPE}|{_SPACE}*+(?:--|/\*))": (
                "may take its escape character from further on, which hides the name"
            )
        },
        unquote=_unquote,
        fold=ascii_lower,
    ),
    phrasebook=PHRASEBOOK,
    protection=Protection(
        "postgres",
        _null_of,
        harmless_commands=words("SHOW"),
        # These types turn a number into an object's name. pg_typeof gives one of them, unless it is cast at once.
        closed_phrases=(
            '"?_?REG(?:CLASS|TYPE|NAMESPACE|PROC|PROCEDURE|ROLE|OPER|OPERATOR|COLLATION|DICTIONARY)'
            r'|"?PG_TYPEOF(?! \( [^()]* \) : ?: TEXT(?!\S))'
        ),
        has_row_types=True,
        samples_only_tables=True,
    ),
    # Its functions and types. Its tables are closed as they are under any rule.
    shared_names=r"pg_catalog\..*",
    writing=Writing(
        words("""
            BIGINT BIGSERIAL BOOL BOOLEAN BYTEA CHAR CIDR DATE DECIMAL FLOAT FLOAT4 FLOAT8 INET INT INT2 INT4 INT8
            INTEGER INTERVAL JSON JSONB NUMERIC REAL SERIAL SMALLINT TEXT TIME TIMESTAMP TIMESTAMPTZ UUID VARCHAR
        """)
        | {"CHARACTER VARYING", "DOUBLE PRECISION", "TIMESTAMP WITH TIME ZONE", "TIMESTAMP WITHOUT TIME ZONE"},
        allowed=frozenset({"nextval", "FOR UPDATE", "FOR NO KEY UPDATE", "FOR SHARE", "FOR KEY SHARE"}),
        computed_defaults=words("CURRENT_TIMESTAMP CURRENT_DATE NOW() GEN_RANDOM_UUID()"),
        creates_databases=True,
    ),
    statements={
        "SELECT": Form.QUERY,
        "WITH": Form.WITH,
        "VALUES": Form.QUERY,
        "TABLE": Form.QUERY,
        "EXPLAIN": Form.EXPLAIN,
        "SHOW": Form.COMMAND,
    },
    explain_options=words("ANALYZE ANALYSE VERBOSE"),
    refused_phrases={
        "INTO": "creates a table",
        "FOR UPDATE": _ROW_LOCK,
        "FOR NO KEY UPDATE": _ROW_LOCK,
        "FOR SHARE": _ROW_LOCK,
        "FOR KEY SHARE": _ROW_LOCK,
    },
    # Volatile functions are refused by class, in functions.py. These two are marked stable.
    refused_functions={"connectby|xpath_table": "pastes its arguments into SQL and runs that"},
    refused_names={"pg_(hba_file_rules|ident_file_mappings|file_settings)": "reads the server's files"},
    query_functions=words("crosstab crosstab2 crosstab3 crosstab4"),
    # The rollback undoes it, and a running statement's timeout is already fixed.
    harmless_when_stored=words("set_config"),
    reserved_words=words("""
        ALL ANALYSE ANALYZE AND ANY ARRAY AS ASC ASYMMETRIC AUTHORIZATION BINARY BOTH CASE CAST CHECK COLLATE COLLATION
        COLUMN CONCURRENTLY CONSTRAINT CREATE CROSS CURRENT_CATALOG CURRENT_DATE CURRENT_ROLE CURRENT_SCHEMA
        CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER DEFAULT DEFERRABLE DESC DISTINCT DO ELSE END EXCEPT FALSE FETCH FOR
        FOREIGN FREEZE FROM FULL GRANT GROUP HAVING ILIKE IN INITIALLY INNER INTERSECT INTO IS ISNULL JOIN LATERAL
        LEADING LEFT LIKE LIMIT LOCALTIME LOCALTIMESTAMP NATURAL NOT NOTNULL NULL OFFSET ON ONLY OR ORDER OUTER OVERLAPS
        PLACING PRIMARY REFERENCES RETURNING RIGHT SELECT SESSION_USER SIMILAR SOME SYMMETRIC SYSTEM_USER TABLE
        TABLESAMPLE THEN TO TRAILING TRUE UNION UNIQUE USER USING VARIADIC VERBOSE WHEN WHERE WINDOW WITH
    """),
)

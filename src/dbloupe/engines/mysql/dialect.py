"""The tokens and reading statements of MySQL and MariaDB. The session turns off the modes that would change them."""

import re
from collections.abc import Collection
from functools import cache

from dbloupe.engines.dialect import (
    BACKTICKED,
    DOUBLE_QUOTED,
    NON_ASCII,
    SINGLE_QUOTED,
    Dialect,
    Form,
    Lexicon,
    Protection,
    Writing,
    words,
)
from dbloupe.engines.mysql.keywords import RESERVED_EVERYWHERE, RESERVED_SOMEWHERE
from dbloupe.engines.mysql.phrasebook import PHRASEBOOK
from dbloupe.model.catalog import Column

# The two that move the end of a string, and the combined modes that would turn them on again.
MODES_TURNED_OFF = words("NO_BACKSLASH_ESCAPES ANSI_QUOTES ANSI DB2 MAXDB MSSQL ORACLE POSTGRESQL")

_LETTER = rf"[A-Za-z0-9_${NON_ASCII}]"
_EXPONENT = r"(?:[eE][+-]?[0-9]++)"
# A name may begin with digits, as in 2fa or t.1st. But a point or an exponent makes a number, and 1e1INTO is two words.
_NUMBER = (
    rf"(?<!{_LETTER}\.)(?:[0-9]++(?:\.[0-9]*+{_EXPONENT}?|{_EXPONENT})|(?:0x[0-9A-Fa-f]++|[0-9]++)(?!{_LETTER}))"
    rf"|(?<!{_LETTER})\.[0-9]++{_EXPONENT}?"
)
# A variable is one token, dots and all, so that @as is not taken for AS. \N is MariaDB's NULL, and ends at the N.
_SYMBOL = rf"@@?(?:{_LETTER}|\.)*+|\\N|:=|."
# Tools such as mysqldump put these in executable comments. They mean the same whether or not they are run.
_ONLY_A_MODIFIER = r"[0-9]*+ *+(?i:SQL_NO_CACHE|SQL_BUFFER_RESULT|SQL_BIG_RESULT|STRAIGHT_JOIN) *+\*/"

_ROW_LOCK = "locks rows against writers"
ROW_LOCKS = dict.fromkeys(("FOR UPDATE", "FOR SHARE", "LOCK IN SHARE MODE"), _ROW_LOCK)


def lexicon_under(sql_mode: Collection[str]) -> Lexicon:
    """A stored routine is read under the mode in which it was made."""
    return _lexicon(escapes="NO_BACKSLASH_ESCAPES" not in sql_mode, ansi_quotes="ANSI_QUOTES" in sql_mode)


@cache
def _lexicon(*, escapes: bool, ansi_quotes: bool) -> Lexicon:
    single = r"'(?:[^'\\]++|\\.|'')*+'" if escapes else SINGLE_QUOTED
    double = r'"(?:[^"\\]++|\\.|"")*+"' if escapes else DOUBLE_QUOTED
    return Lexicon(
        space=r"[ \t\n\r\f\v]++",
        # Without a space or control character after them, two dashes are two minus signs.
        comment=r"(?:#|--(?![^\x00-\x20\x7f]))[^\n]*+|/\*.*?\*/",
        string=single if ansi_quotes else f"{single}|{double}",
        quoted_name=f"{BACKTICKED}|{DOUBLE_QUOTED}" if ansi_quotes else BACKTICKED,
        unclosed=r"""['"`]|/\*""",
        number=_NUMBER,
        word=_LETTER + "++",
        symbol=_SYMBOL,
        refused={rf"/\*M?!(?!{_ONLY_A_MODIFIER})": "opens a comment that the server may run as SQL"},
    )


def _null_of(table: str, column: Column) -> str:
    """A bare NULL is binary, and would make COALESCE(column, 'text') so. A CAST would bring a collation of its own."""
    return "NULLIF(0, 0)" if re.search("int|decimal|float|double", column.type) else "NULLIF('', '')"


class _MySQLDialect(Dialect):
    def spell(self, name: str) -> str:
        """These are not among `reserved_words`, which the guard never takes for a view's name."""
        return self.quote(name) if name.upper() in RESERVED_SOMEWHERE else super().spell(name)


DIALECT: Dialect = _MySQLDialect(
    lexicon=lexicon_under(()),
    phrasebook=PHRASEBOOK,
    protection=Protection("mysql", _null_of, harmless_commands=words("HELP")),
    writing=Writing(
        words("""
            BIGINT BINARY BLOB BOOL BOOLEAN CHAR DATE DATETIME DECIMAL DOUBLE FLOAT INT INTEGER JSON LONGBLOB LONGTEXT
            MEDIUMINT MEDIUMTEXT NUMERIC SERIAL SMALLINT TEXT TIME TIMESTAMP TINYINT VARBINARY VARCHAR YEAR
        """)
        | {"BIGINT UNSIGNED", "INT UNSIGNED"},
        allowed=frozenset({"nextval", "NEXT VALUE FOR", *ROW_LOCKS}),
        default_clause="DEFAULT ({})",
        creates_databases=True,
    ),
    statements={
        "SELECT": Form.QUERY,
        "WITH": Form.WITH,
        "VALUES": Form.QUERY,
        "TABLE": Form.QUERY,
        "SHOW": Form.COMMAND,
        "EXPLAIN": Form.DESCRIBE,
        "EXPLAIN FOR CONNECTION": Form.COMMAND,
        "DESCRIBE": Form.DESCRIBE,
        "DESC": Form.DESCRIBE,
        # MariaDB's EXPLAIN ANALYZE.
        "ANALYZE": Form.EXPLAIN,
        "CHECKSUM TABLE": Form.COMMAND,
        "HELP": Form.COMMAND,
    },
    explain_options=words("ANALYZE EXTENDED PARTITIONS FORMAT = JSON TREE TRADITIONAL"),
    refused_phrases={
        "INTO": "writes a file or sets a variable",
        ":=": "sets a variable that later calls would see (window functions give ranks and running totals)",
        "ANALYZE TABLE": "rewrites the table's statistics",
        "NEXT VALUE FOR": "moves a sequence",
        **ROW_LOCKS,
    },
    refused_functions={
        "get_lock|release_lock|release_all_locks|service_(get_(read|write)|release)_locks": (
            "takes or frees a lock that others wait on"
        ),
        "load_file": "reads the server's files",
        "nextval|setval": "moves a sequence",
        # Loadable functions are refused by class, in stored_code.py. These are for accounts that cannot list them.
        "sys_(exec|eval|set)": "runs a program on the server",
        "(asynchronous_connection_failover|audit_api|group_replication|innodb_redo_log|keyring_key|version_tokens)_.*"
        "|audit_log_(encryption|filter|read|rotate).*|innodb_set_open_files_limit|spider_.*direct_sql": (
            "administers the server"
        ),
    },
    refused_names={"#mysql50#.*": "is a second spelling of another name"},
    # Stored code often has a variable of this name, and the read-only session stops the real one.
    harmless_when_stored=words("nextval"),
    reserved_words=RESERVED_EVERYWHERE,
    name_quotes=("`", "`"),
)

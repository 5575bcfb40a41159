"""HANA's tokens and its reading statements."""

from dbloupe.engines.dialect import DOUBLE_QUOTED, NON_ASCII, SINGLE_QUOTED, Dialect, Form, Lexicon, Writing, words
from dbloupe.engines.hana.phrasebook import PHRASEBOOK

_ROW_LOCK = "locks rows against writers"

DIALECT = Dialect(
    lexicon=Lexicon(
        comment=r"--[^\n]*+|/\*.*?\*/",
        string=rf"[nNxX]?{SINGLE_QUOTED}",
        quoted_name=DOUBLE_QUOTED,
        unclosed=r"""['"]|/\*""",
        # Any white space parts words here, so that none can hide a keyword from the guard.
        space=r"\s++",
        number=r"0[xX][0-9A-Fa-f]++|(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?",
        word=rf"(?:(?!\s)[A-Za-z_#{NON_ASCII}])(?:[A-Za-z0-9_#$]++|(?!\s)[{NON_ASCII}])*+",
        symbol=".",
        # SAP documents neither, so no reading of what follows would be certain.
        refused={
            r"/\*(?:(?!\*/).)*?/\*": "opens a comment inside a comment, which leaves its end unclear",
            r"--[^\n\r]*+\r++(?=[^\n])": "ends a comment with a carriage return alone, which leaves its end unclear",
        },
        fold=str.upper,
    ),
    phrasebook=PHRASEBOOK,
    shared_names=r"sys\.dummy",
    writing=Writing(
        words("""
            BIGINT BLOB BOOLEAN CLOB DATE DECIMAL DOUBLE INT INTEGER NCLOB NVARCHAR REAL SECONDDATE SMALLDECIMAL
            SMALLINT TIME TIMESTAMP TINYINT VARBINARY VARCHAR
        """),
        allowed=words("nextval"),
        # Not every version takes more than one row after VALUES.
        most_rows_in_insert=1,
    ),
    statements={
        "SELECT": Form.QUERY,
        "WITH": Form.WITH,
        # The session runs only a procedure that the catalogue marks read-only.
        "CALL": Form.COMMAND,
        "EXPLAIN PLAN FOR": Form.EXPLAIN,
    },
    refused_phrases={"INTO": "writes the rows into a table", "FOR UPDATE": _ROW_LOCK, "FOR SHARE": _ROW_LOCK},
    refused_members={"nextval": "advances a sequence, which no rollback undoes"},
    reserved_words=words("""
        ALL ALTER ARRAY AS AT AUTHORIZATION BEFORE BEGIN BETWEEN BOTH BY CASE CHAR COLLATE CONDITION CONNECT CROSS CUBE
        CURRENT_CONNECTION CURRENT_DATE CURRENT_SCHEMA CURRENT_TIME CURRENT_TIMESTAMP
        CURRENT_TRANSACTION_ISOLATION_LEVEL CURRENT_USER CURRENT_UTCDATE CURRENT_UTCTIME CURRENT_UTCTIMESTAMP CURRVAL
        CURSOR DECLARE DISTINCT ELSE ELSEIF ELSIF EMPTY END EXCEPT EXCEPTION EXEC FALSE FILTER FOR FROM FULL GROUP
        GROUPING HAVING IF IN INNER INOUT INTERSECT INTO IS JOIN LATERAL LEADING LEFT LIMIT LOOP MINUS NATURAL NCHAR
        NEXTVAL NO NOT NULL OF ON ORDER OUT OVER PRIOR RECURSIVE RETURN RETURNS REVERSE RIGHT ROLLUP ROW ROWID SELECT
        SESSION_USER SET SQL START SYSUUID TABLE TABLESAMPLE TO TOP TRAILING TRUE UNION UNKNOWN UNNEST USING
        UTCTIMESTAMP VALUES WHEN WHERE WHILE WINDOW WITH WITHIN
    """),
)

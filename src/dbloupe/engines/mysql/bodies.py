"""Reading the text of a view or routine."""

import re
from collections.abc import Collection

from dbloupe.engines.mysql.dialect import DIALECT, ROW_LOCKS, lexicon_under
from dbloupe.model.statement import StoredCode

_SERVER_WIDE = r"(?:GLOBAL|PERSIST|PERSIST_ONLY)"
# What a routine can do although its session is read-only. Each pattern is matched against whole upper-case tokens.
_HARMS = {
    "INTO (?:OUTFILE|DUMPFILE)": "writes a file on the server",
    rf"SET {_SERVER_WIDE}|, {_SERVER_WIDE} [^;,()=]+=|(?:SET|,) @@{_SERVER_WIDE}\b[^;,()=]*=": (
        "changes a setting of the whole server"
    ),
    "KILL": "ends other sessions",
    "ALTER|PURGE|BINLOG '|(?<!RETURN )(?:SHUTDOWN|RESTART) (?:;|WAIT)|CLONE (?:LOCAL|INSTANCE)"
    "|(?:START|STOP) (?:ALL|SLAVE|REPLICA|GROUP_REPLICATION)|CHANGE (?:MASTER|REPLICATION)"
    "|(?:UN)?INSTALL (?:PLUGIN|SONAME|COMPONENT)": "administers the server",
    r"SET (?:DEFAULT ROLE|ROLE [^\s:=]+|STATEMENT [^\s:=]+|RESOURCE GROUP)": "changes what the session may do",
    **ROW_LOCKS,
}
UNREADABLE = "is written in a way that cannot be checked"


def inspect(schema: str, name: str, text: str, sql_mode: Collection[str] = ()) -> StoredCode:
    """The body is rewritten for the guard: without strings, and with each name in the database that the code is in."""
    lexicon = lexicon_under(sql_mode)
    keys, body = [""], []
    tokens = list(lexicon.tokens(text))
    for token, following in zip(tokens, [*(token[0] for token in tokens[1:]), ""], strict=False):
        kind, after_dot = token.lastgroup, keys[-1] == "."
        # In MSSQL mode MariaDB also quotes names in square brackets.
        if kind in {"unclosed", "refused"} or token[0] == "[":
            return StoredCode(name, UNREADABLE)
        key = "'" if kind == "string" else "`" if kind == "quoted_name" or after_dot else token[0].upper()
        keys.append(key)
        if kind == "quoted_name" or (kind == "word" and (key not in DIALECT.reserved_words or following == ".")):
            quoted = DIALECT.quote(token[0] if kind == "word" else lexicon.unquote(token[0]))
            # A procedure is called without parentheses too.
            body += [quoted if after_dot else f"{DIALECT.quote(schema)}.{quoted}", "()" * (following == ";")]
        else:
            body.append("''" if kind == "string" else token[0])
    statements = " ".join([*keys, ""])
    harm = next((harm for pattern, harm in _HARMS.items() if re.search(f" (?:{pattern}) ", statements)), None)
    return StoredCode(name, harm, " ".join(body), is_opaque=not text)

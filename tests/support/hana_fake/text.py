"""HANA's SQL text as the fake reads it, and the same in DuckDB's spelling. It shares no code with the product."""

import re

from tests.support.hana_fake.errors import Error

_TOKEN = re.compile(
    r"""\s+ | --[^\n]* | /\*.*?\*/
    | ( [NXnx]?'(?:[^']|'')*' | "(?:[^"]|"")+" | (?:\d+\.?\d*|\.\d+)(?:[Ee][+-]?\d+)? | (?:[^\W\d]|\#)[\w#$]*
      | <> | != | <= | >= | => | \|\| | :(?!:) | [-+*/(),.;=<>?] )""",
    re.VERBOSE | re.DOTALL,
)
# DuckDB ignores case even in quotes, so each lower-case letter of a name gets this before it.
_LOWER = "ˇ"
_NOT_IN_HANA = {"ILIKE", "QUALIFY", "FETCH", "INTERVAL", "RETURNING", "SIMILAR", "GLOB", "PIVOT", "TRY_CAST"}
DUCKDB_TYPES = {
    **dict.fromkeys(("NVARCHAR", "VARCHAR", "NCLOB", "CLOB"), "VARCHAR"),
    **dict.fromkeys(("VARBINARY", "BLOB", "ST_GEOMETRY"), "BLOB"),
    **{name: name for name in ("SMALLINT", "INTEGER", "BIGINT", "DECIMAL", "REAL", "DOUBLE", "BOOLEAN")},
    **{name: name for name in ("DATE", "TIME", "TIMESTAMP")},
    "TINYINT": "UTINYINT",
    "INT": "INTEGER",
    "SECONDDATE": "TIMESTAMP_S",
}


def tokenize(sql):
    """Without spaces and comments, and with bare words in upper case."""
    tokens, position = [], 0
    while position < len(sql):
        if not (found := _TOKEN.match(sql, position)):
            raise Error(257, f'incorrect syntax near "{sql[position : position + 10]}"')
        if token := found[1]:
            tokens.append(token[0].upper() + token[1:] if token[-1] in "'\"" else token.upper())
        position = found.end()
    return tokens


def is_name(token):
    return bool(re.fullmatch(r'".*"|(?:[^\W\d]|#)[\w#$]*', token, re.DOTALL))


def unquote(token):
    return token[1:-1].replace(token[0] * 2, token[0]) if token[0] in "'\"" else token


def literal(text):
    return "'" + text.replace("'", "''") + "'"


def duckdb_name(*parts):
    return ".".join('"' + re.sub("[a-z]", _LOWER + r"\g<0>", part.replace('"', '""')) + '"' for part in parts)


def stored_name(text):
    return text.replace(_LOWER, "")


def take_name(tokens, schema):
    """The schema and the name with which the tokens begin, and the tokens after them."""
    if tokens[1:2] == ["."]:
        return unquote(tokens[0]), unquote(tokens[2]), tokens[3:]
    return schema, unquote(tokens[0]), tokens[1:]


def take_list(tokens):
    """The items of the parenthesis with which the tokens begin, and the tokens after it."""
    items, depth = [[]], 0
    for index, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if depth == 0:
            return ([item for item in items if item], tokens[index + 1 :]) if index else ([], tokens)
        if depth == 1 and token == ",":
            items.append([])
        elif index:
            items[-1].append(token)
    return [], tokens


def after(tokens, *phrase):
    """The tokens that follow the phrase; none if it does not occur."""
    starts = (index for index in range(len(tokens)) if tuple(tokens[index : index + len(phrase)]) == phrase)
    return tokens[next(starts, len(tokens)) + len(phrase) :]


def to_duckdb(tokens, schema, user):
    written, limits = [], [""]
    rest = list(tokens)
    while rest:
        token = rest.pop(0)
        if token in _NOT_IN_HANA or token in {";", ":"}:
            raise Error(257, f'incorrect syntax near "{token}"')
        if [token, *rest[:1]] == ["WITH", "HINT"]:
            rest = take_list(rest[1:])[1]
        elif token == "TOP":
            limits[-1] = f"LIMIT {rest.pop(0)}"
        elif token == "(":
            limits.append("")
            written.append(token)
        elif token == ")" and limits[1:]:
            written += [limits.pop(), token]
        elif rest[:2] == [".", "NEXTVAL"]:
            written.append(f"nextval({literal(duckdb_name(unquote(token)))})")
            del rest[:2]
        elif written[-1:] == ["AS"] and token in DUCKDB_TYPES and rest[:1] in (["("], [")"]):
            written.append(DUCKDB_TYPES[token])
        else:
            written.append(_duckdb_token(token, schema, user))
    return " ".join([*written, limits[0]])


def _duckdb_token(token, schema, user):
    if token[0] == '"' or (is_name(token) and set(token) & set("#$")):
        return duckdb_name(unquote(token))
    spellings = {"CURRENT_SCHEMA": literal(schema), "CURRENT_USER": literal(user), "MINUS": "EXCEPT"}
    # DuckDB's own would bring a time zone.
    spellings["CURRENT_TIMESTAMP"] = "LOCALTIMESTAMP"
    return token[1:] if token.startswith("N'") else spellings.get(token, token)

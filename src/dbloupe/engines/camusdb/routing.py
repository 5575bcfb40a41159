"""Where a statement must be sent, and how.

CamusDB's SQL has no `database.table`: the request names the one database. So that name moves from the text to there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from dbloupe.engines.camusdb.lexer import Token, tokens_of
from dbloupe.engines.dialect import words
from dbloupe.model.errors import ErrorKind, LoupeError

_COMMANDS = words("SHOW DESCRIBE DESC")
_QUERIES = words("SELECT WITH EXPLAIN (")
_WRITES = words("INSERT UPDATE DELETE RETURNING")
_AFTER_FROM = words("WHERE GROUP HAVING ORDER LIMIT OFFSET UNION INTERSECT EXCEPT FOR")
_BEFORE_A_TARGET = words("INTO UPDATE TABLE")
_END = Token("end", "", 0, "")


@dataclass(frozen=True, slots=True)
class Route:
    database: str | None
    sql: str
    looks_like_a_read: bool = True
    in_transaction: bool = False


def route(sql: str, default: str | None, marks: Sequence[str], *, writes: bool = False) -> Route:
    """`marks` are the placeholders that have values."""
    # The padding lets any rule look ahead, or behind the first token.
    tokens = [*tokens_of(sql), *[_END] * 5]
    keys = [token.key for token in tokens]
    for token in tokens:
        if token.key.startswith("@") and token.key != "@" and token.text not in marks:
            advice = f"Write :{token.text[1:40]} and give its value in params."
            raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"the placeholder {token.text[:40]} has no value", advice)
    is_command = keys[0] in _COMMANDS
    tables = list(_dotted_names(tokens, 2) if is_command else _table_names(tokens))
    if writes:
        targets = (
            index + 1 for index, key in enumerate(keys) if key in _BEFORE_A_TARGET or keys[index - 1] == "DELETE"
        )
        tables += islice(targets, 1)
    qualified = [index for index in tables if keys[index + 1] == "."]
    database = _one_database(tokens, tables, default) if qualified else default
    columns = [index for index in _dotted_names(tokens, 3) if _folded(tokens[index]) == (database or "").lower()]
    for index in sorted({*qualified, *columns}, reverse=True):
        # The space keeps FROM`shop`.orders from becoming one word.
        before = sql[: tokens[index].start]
        sql = before + " " * before[-1:].isalnum() + sql[tokens[index + 2].start :]
    reads = is_command or (keys[0] in _QUERIES and _WRITES.isdisjoint(keys))
    # The server takes a read of the past only outside a transaction, and SHOW has no use for one.
    stands_alone = is_command or (reads and " AS OF SYSTEM TIME " in " ".join(keys))
    if database is None and not stands_alone:
        advice = "Write database.table, or add a database to the URL. list_objects shows the tables."
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, "neither the URL nor the statement names a database", advice)
    return Route(database, sql, reads, not stands_alone)


@dataclass(slots=True)
class _Scope:
    """The text between a pair of brackets."""

    # FROM also stands in EXTRACT(year FROM a.born), where no table follows.
    selects: bool = False
    in_from: bool = False
    expects_table: bool = False
    in_with: bool = False


def _in_scope(tokens: Sequence[Token]) -> Iterator[tuple[int, _Scope]]:
    """Each name's index, with what the tokens before it have begun."""
    scopes = [_Scope()]
    for index, token in enumerate(tokens):
        scope, before = scopes[-1], tokens[index - 1].key
        key = "" if before == "." else token.key
        if token.name and key not in {"SELECT", "WITH", "VALUES", "LATERAL"}:
            yield index, scope
        expected, scope.expects_table = scope.expects_table, False
        if key in {"(", "[", "{"}:
            scopes.append(_Scope(in_from=expected, expects_table=expected))
        elif key in {")", "]", "}"} and len(scopes) > 1:
            scopes.pop()
        elif key in {"SELECT", "WITH", "VALUES"}:
            scope.selects, scope.in_with, scope.in_from = key == "SELECT", key == "WITH", False
        elif key == "FROM" and scope.selects and before != "DISTINCT":
            scope.in_from = scope.expects_table = True
        elif key in {"JOIN", ","}:
            scope.expects_table = scope.in_from
        elif key in _AFTER_FROM:
            scope.in_from = False


def _table_names(tokens: Sequence[Token]) -> Iterator[int]:
    """Where each begins. A name before a bracket is a function's, and what qualifies that is an extension."""
    for index, scope in _in_scope(tokens):
        last = index + 2 if tokens[index + 1].key == "." else index
        if scope.expects_table and tokens[last].name and tokens[last + 1].key != "(":
            yield index


def _dotted_names(tokens: Sequence[Token], parts: int) -> Iterator[int]:
    for index, token in enumerate(tokens):
        if token.name and tokens[index - 1].key != ".":
            following = ((tokens[index + 2 * part - 1], tokens[index + 2 * part]) for part in range(1, parts))
            if all(dot.key == "." and name.name for dot, name in following):
                yield index


def _one_database(tokens: Sequence[Token], tables: Sequence[int], default: str | None) -> str | None:
    named_queries = {
        _folded(tokens[index])
        for index, scope in _in_scope(tokens)
        if scope.in_with and tokens[index - 1].key in {"WITH", "RECURSIVE", ","}
    }
    databases: dict[str, str | None] = {}
    for index in tables:
        if tokens[index + 1].key == ".":
            databases[_folded(tokens[index])] = tokens[index].name
            if (name := _folded(tokens[index + 2])) in named_queries:
                message = f"{name} names both a table and a query of WITH, which CamusDB cannot tell apart"
                raise LoupeError(ErrorKind.INVALID_ARGUMENT, message, "Give the query another name.")
        elif _folded(tokens[index]) not in named_queries:
            databases[(default or "").lower()] = default
    if len(databases) > 1:
        named = " and ".join(sorted(name or "tables with no database" for name in databases.values()))
        advice = "Query each database by itself, with its name before every table."
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, f"CamusDB reads one database in a statement, not {named}", advice)
    return databases.popitem()[1]


def _folded(token: Token) -> str:
    return (token.name or "").lower()

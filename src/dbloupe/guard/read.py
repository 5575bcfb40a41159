"""The guard's verdict on a statement that is meant to read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dbloupe.engines import Dialect, strip_quotes
from dbloupe.guard.effects import check_mentions, check_phrases, mentions_in
from dbloupe.guard.lexer import Token
from dbloupe.guard.placeholders import bind
from dbloupe.guard.refusal import refusal
from dbloupe.guard.shape import check_shape
from dbloupe.guard.single import single_statement
from dbloupe.guard.tokens import Tokens
from dbloupe.model.statement import Mention, Statement


@dataclass(frozen=True, slots=True)
class CheckedRead:
    """A statement whose text is harmless. The database has yet to vouch for `mentions`."""

    statement: Statement
    # The query without any EXPLAIN before it; None for a statement that has no plan.
    query: Statement | None
    asks_to_analyze: bool
    mentions: frozenset[Mention]
    # The token at which `query` begins.
    query_start: int | None = None


def check_read(sql: str, params: Mapping[str, object], dialect: Dialect, *, in_literal: bool = False) -> CheckedRead:
    tokens, start, end = single_statement(sql, params, dialect)
    query_start = check_shape(tokens, dialect)
    check_phrases(tokens, dialect)
    mentions = checked_mentions(tokens, dialect, in_literal=in_literal)
    statement = bind(sql, start, end, tokens.all, params)
    if query_start is None and _only_describes(tokens):
        mentions.clear()
    if not query_start:
        return CheckedRead(
            statement, None if query_start is None else statement, False, frozenset(mentions), query_start
        )
    explained = bind(sql, tokens[query_start].start, end, tokens.all[query_start:], params)
    analyzes = any(
        tokens[index].key == "ANALYZE" and tokens[index + 1].key not in {"FALSE", "OFF"} for index in range(query_start)
    )
    return CheckedRead(statement, explained, analyzes, frozenset(mentions), query_start)


def checked_mentions(
    tokens: Tokens, dialect: Dialect, *, in_literal: bool = False, allowed: Collection[str] = ()
) -> set[Mention]:
    """With those of the queries that are passed to a function as text."""
    mentions: set[Mention] = set()
    for index, mention in mentions_in(tokens, dialect):
        if mention.name.lower() not in allowed:
            mentions.add(mention)
        if mention.name in dialect.query_functions and (mention.arguments or mention.qualifier is not None):
            if in_literal:
                raise refusal(mention.name, "stands inside another function's query text")
            for query in _literal_arguments(tokens, index):
                mentions |= check_read(query, {}, dialect, in_literal=True).mentions
    check_mentions(mentions, dialect)
    return mentions


def _only_describes(tokens: Tokens) -> bool:
    """As SHOW CREATE VIEW v does, which names stored code and has no place for an expression that would run it."""
    keys = {token.key for token in tokens.all}
    return tokens[0].key in {"SHOW", "DESCRIBE", "DESC", "EXPLAIN"} and keys.isdisjoint({"(", "WHERE"})


def _literal_arguments(tokens: Tokens, index: int) -> Iterator[str]:
    unreadable = refusal(
        tokens[index].text, "runs SQL that cannot be checked", "Give each query as one '...' or $$...$$ literal."
    )
    if tokens[index + 1].key != "(":
        raise unreadable
    for argument in tokens.arguments(index + 1):
        if [token.kind for token in argument] == ["number"]:
            continue
        if (text := _literal_text(argument)) is None:
            raise unreadable
        yield text


def _literal_text(argument: Sequence[Token]) -> str | None:
    if (
        not argument
        or argument[0].kind != "string"
        or [token.key for token in argument[1:]] not in ([], ["::", "TEXT"])
    ):
        return None
    literal = argument[0].text
    if literal.startswith("$"):
        tag_length = literal.index("$", 1) + 1
        return literal[tag_length:-tag_length]
    return strip_quotes(literal) if literal.startswith("'") else None

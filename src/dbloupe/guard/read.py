"""The guard's verdict on a statement that is meant to read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dbloupe.engines import Dialect, strip_quotes
from dbloupe.guard.effects import check_mentions, check_phrases, mentions_in
from dbloupe.guard.lexer import Token, tokenize
from dbloupe.guard.placeholders import bind
from dbloupe.guard.refusal import refusal
from dbloupe.guard.shape import check_shape
from dbloupe.guard.tokens import Tokens
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Mention, Statement

# A driver would end the text at a NUL, and half of a surrogate pair has no encoding.
_UNSENDABLE = re.compile(r"[\0\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class CheckedRead:
    """A statement whose text is harmless. The database has yet to vouch for `mentions`."""

    statement: Statement
    # The query without any EXPLAIN before it; None for a statement that has no plan.
    query: Statement | None
    asks_to_analyze: bool
    mentions: frozenset[Mention]


def check_read(sql: str, params: Mapping[str, object], dialect: Dialect, *, in_literal: bool = False) -> CheckedRead:
    # Text copied out of a file may bring the file's byte-order mark.
    sql = sql.removeprefix("\ufeff")
    tokens, start, end = _single_statement(sql, dialect)
    query_start = check_shape(tokens, dialect)
    check_phrases(tokens, dialect)
    mentions: set[Mention] = set()
    for index, mention in mentions_in(tokens, dialect):
        mentions.add(mention)
        if mention.name in dialect.query_functions and (mention.arguments or mention.qualifier is not None):
            if in_literal:
                raise refusal(mention.name, "stands inside another function's query text")
            for query in _literal_arguments(tokens, index):
                mentions |= check_read(query, {}, dialect, in_literal=True).mentions
    check_mentions(mentions, dialect)

    statement = bind(sql, start, end, tokens.all, params)
    if query_start is None and _only_describes(tokens):
        mentions.clear()
    if not query_start:
        return CheckedRead(statement, None if query_start is None else statement, False, frozenset(mentions))
    explained = bind(sql, tokens[query_start].start, end, tokens.all[query_start:], params)
    analyzes = any(
        tokens[index].key == "ANALYZE" and tokens[index + 1].key not in {"FALSE", "OFF"} for index in range(query_start)
    )
    return CheckedRead(statement, explained, analyzes, frozenset(mentions))


def _only_describes(tokens: Tokens) -> bool:
    """As SHOW CREATE VIEW v does, which names stored code and has no place for an expression that would run it."""
    keys = {token.key for token in tokens.all}
    return tokens[0].key in {"SHOW", "DESCRIBE", "DESC", "EXPLAIN"} and keys.isdisjoint({"(", "WHERE"})


def _single_statement(sql: str, dialect: Dialect) -> tuple[Tokens, int, int]:
    """The one statement's tokens and span. Semicolons around it stay behind, since some engines reject them."""
    if _UNSENDABLE.search(sql):
        raise refusal("the SQL", "holds a NUL character or broken Unicode", "Pass such a value in params.")
    tokens = tokenize(sql, dialect.lexicon)
    content = [index for index, token in enumerate(tokens) if token.key != ";"]
    if not content:
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, "sql holds no statement")
    first, last = content[0], content[-1]
    if len(content) != last - first + 1:
        raise refusal("the SQL", "holds more than one statement", "Send one statement in each call.")
    _check_last_token(sql, tokens[last], dialect)
    start = tokens[first - 1].end if first else 0
    end = tokens[last + 1].start if last + 1 < len(tokens) else len(sql)
    return Tokens(tokens[first : last + 1]), start, end


def _check_last_token(sql: str, token: Token, dialect: Dialect) -> None:
    if token.kind == "unclosed":
        line = sql.count("\n", 0, token.start) + 1
        raise LoupeError(ErrorKind.SYNTAX, f"syntax error: the {token.text} on line {line} is never closed")
    if token.kind == "refused":
        rules = dialect.lexicon.refused.items()
        reason = next(reason for form, reason in rules if re.compile(form, re.DOTALL).match(sql, token.start))
        raise refusal(token.text[:40], reason)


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

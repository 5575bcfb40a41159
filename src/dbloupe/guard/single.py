"""Finding the one statement in a text."""

import re
from collections.abc import Collection

from dbloupe.engines import Dialect
from dbloupe.guard.lexer import Token, tokenize
from dbloupe.guard.placeholders import with_placeholders
from dbloupe.guard.refusal import WHOLE_TEXT, refusal
from dbloupe.guard.tokens import Tokens
from dbloupe.model.errors import ErrorKind, LoupeError

# A driver would end the text at a NUL, and half of a surrogate pair has no encoding.
_UNSENDABLE = re.compile(r"[\0\ud800-\udfff]")


def single_statement(sql: str, params: Collection[str], dialect: Dialect) -> tuple[Tokens, int, int]:
    """The one statement's tokens and span. Semicolons around it stay behind, since some engines reject them."""
    if _UNSENDABLE.search(sql):
        raise refusal(WHOLE_TEXT, "holds a NUL character or broken Unicode", "Pass such a value in params.")
    # Text copied out of a file may bring the file's byte-order mark.
    opening = int(sql.startswith("\ufeff"))
    tokens = with_placeholders(tokenize(sql, dialect.lexicon, opening), params)
    content = [index for index, token in enumerate(tokens) if token.key != ";"]
    if not content:
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, "sql holds no statement")
    first, last = content[0], content[-1]
    if len(content) != last - first + 1:
        raise refusal(WHOLE_TEXT, "holds more than one statement", "Send one statement in each call.")
    _check_last_token(sql, tokens[last], dialect)
    start = tokens[first - 1].end if first else opening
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

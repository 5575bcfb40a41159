"""What a statement is about, in words that hold none of its values. It may be one that the guard will refuse."""

from contextlib import suppress
from dataclasses import dataclass, field

from dbloupe.engines import Dialect
from dbloupe.guard.lexer import tokenize
from dbloupe.guard.references import Reference, references
from dbloupe.guard.shape import OTHER_STATEMENTS, after_named_queries
from dbloupe.guard.tokens import Tokens
from dbloupe.model.errors import LoupeError


@dataclass(slots=True)
class Summary:
    # The first keyword, and the first after any named queries. None where that is no word that begins a statement.
    opening: str | None = None
    verb: str | None = None
    tables: list[Reference] = field(default_factory=list)


def summarize(sql: str, dialect: Dialect, most_chars: int) -> Summary:
    summary = Summary()
    # A dialect's own may stop at the word that begins a write.
    lexicon = (dialect.writing and dialect.writing.lexicon) or dialect.lexicon
    with suppress(LoupeError):
        tokens = Tokens(tokenize(sql[:most_chars].removeprefix("\ufeff"), lexicon))
        summary.tables = list(references(tokens, dialect))
        summary.opening = summary.verb = _keyword(tokens, 0, dialect)
        summary.verb = _keyword(tokens, after_named_queries(tokens, dialect), dialect) or summary.opening
    return summary


def _keyword(tokens: Tokens, start: int, dialect: Dialect) -> str | None:
    word = next((token.key for token in tokens.all[start:] if token.key not in {"(", ";"}), "")
    # Any other first word might be a value that was pasted in the wrong place.
    is_known = word in OTHER_STATEMENTS or any(opening.split()[0] == word for opening in dialect.statements)
    return word if is_known else None

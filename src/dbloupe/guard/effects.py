"""What can do harm from inside a read: clauses, functions and names, in the text or in code that it calls."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from dbloupe.engines import Dialect
from dbloupe.guard.lexer import name_of, tokenize
from dbloupe.guard.refusal import refusal
from dbloupe.guard.tokens import Tokens
from dbloupe.model.statement import Mention, StoredCode

LookUp = Callable[[Collection[Mention]], Iterable[StoredCode]]

_BEFORE_A_TABLE = frozenset({"FROM", "JOIN", "IN", ".", ",", "("})


def check_phrases(tokens: Tokens, dialect: Dialect, spared: int | None = None) -> None:
    first_words = {phrase.partition(" ")[0] for phrase in dialect.refused_phrases}
    previous = ""
    for index, token in enumerate(tokens.all):
        # After AS or a dot a keyword is only a name, and that goes for AS itself.
        is_label = token.kind == "word" and (previous == "AS" or previous in dialect.dots)
        previous = "" if is_label else token.key
        if previous in first_words and index != spared and not _gives_a_length(tokens, index):
            for phrase, reason in dialect.refused_phrases.items():
                if tokens.keys(index, phrase.count(" ") + 1) == phrase:
                    raise refusal(phrase, reason, "Leave it out and run the plain query.")


def mentions_in(tokens: Tokens, dialect: Dialect) -> Iterator[tuple[int, Mention]]:
    for index, token in enumerate(tokens.all):
        before = tokens[index - 1]
        names_table = dialect.strings_name_tables and token.kind == "string" and before.key in _BEFORE_A_TABLE
        if not token.is_name and not names_table:
            continue
        qualifier = None
        if before.key in dialect.dots:
            owner = tokens[index - 2]
            qualifier = name_of(owner, dialect.lexicon) if owner.is_name else ""
        elif token.key in dialect.reserved_words and tokens[index + 1].key != "(":
            continue
        arguments = len(tokens.arguments(index + 1)) if tokens[index + 1].key == "(" else None
        yield index, Mention(name_of(token, dialect.lexicon), qualifier, arguments)


def check_mentions(mentions: Iterable[Mention], dialect: Dialect, caller: str | None = None) -> None:
    """Apply the dialect's own lists. `caller` is the name in the statement that led here."""
    for mention in mentions:
        name = loosest_spelling(mention.name)
        reason = (
            _reason_for(name, dialect.refused_names)
            or (mention.arguments is not None and _reason_for(name, dialect.refused_functions))
            or (mention.qualifier is not None and _reason_for(name, dialect.refused_members))
        )
        if reason:
            raise _harm(mention.name, reason, caller)


def check_stored_code(mentions: Collection[Mention], dialect: Dialect, look_up: LookUp) -> None:
    """Ask the database what the names would run, and follow stored bodies as far as they lead."""
    seen = set(mentions)
    pending: list[tuple[str | None, Collection[Mention]]] = [(None, mentions)]
    while pending:
        caller, batch = pending.pop()
        for code in look_up(batch):
            if code.harm:
                raise _harm(code.name, code.harm, caller)
            body = Tokens(tokenize(code.body or "", dialect.lexicon))
            used = {mention for _, mention in mentions_in(body, dialect)}
            fresh = {mention for mention in used - seen if mention.name not in dialect.harmless_when_stored}
            check_mentions(fresh, dialect, caller or code.name)
            seen |= fresh
            if fresh:
                pending.append((caller or code.name, fresh))


def _gives_a_length(tokens: Tokens, index: int) -> bool:
    """As in SUBSTRING(name FOR share), where a column follows FOR."""
    opening = tokens.enclosing.get(index)
    return (
        opening is not None
        and tokens[index].key == "FOR"
        and tokens[opening - 1].key in {"SUBSTRING", "OVERLAY"}
        and tokens[opening + 1].key not in {"SELECT", "WITH", "TABLE", "VALUES"}
    )


def _harm(name: str, reason: str, caller: str | None) -> Exception:
    return refusal(caller, f"uses {name}, which {reason}") if caller else refusal(name, reason)


def _reason_for(name: str, rules: Mapping[str, str]) -> str | None:
    for pattern, reason in rules.items():
        if re.fullmatch(pattern, name):
            return reason
    return None


def loosest_spelling(name: str) -> str:
    """Some engines find a name whatever its case and accents."""
    if name.isascii():
        return name.lower()
    letters = unicodedata.normalize("NFKD", name.upper())
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).lower()

"""The guard's verdict on a statement that is meant to be one INSERT, UPDATE or DELETE."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from dbloupe.engines import Dialect, words
from dbloupe.guard.effects import LookUp, check_phrases, check_stored_code, mentions_in
from dbloupe.guard.lexer import name_of, tokenize
from dbloupe.guard.placeholders import bind
from dbloupe.guard.places import MODIFIERS
from dbloupe.guard.read import checked_mentions
from dbloupe.guard.refusal import refusal
from dbloupe.guard.shape import after_named_queries
from dbloupe.guard.single import single_statement
from dbloupe.guard.tokens import Tokens
from dbloupe.model.statement import Mention, Statement, StoredCode

_SOURCES = words("VALUES VALUE SET SELECT WITH TABLE")
_VERBS = ("INSERT", "UPDATE", "DELETE")
_WRITING_WORDS = words("INSERT UPDATE DELETE REPLACE MERGE UPSERT")
# In a function's body. Its rows would pass the count unseen, and its DDL might pass the rollback.
_ACTING_WORDS = _WRITING_WORDS | words("ALTER COMMIT COPY CREATE DROP EXEC EXECUTE GRANT REVOKE TRUNCATE")


@dataclass(frozen=True, slots=True)
class CheckedWrite:
    statement: Statement
    verb: str
    # An UPDATE or DELETE with no WHERE.
    is_unfiltered: bool
    mentions: frozenset[Mention]
    # The names among which the written tables are.
    targets: frozenset[Mention]
    # A query with a row for each that would be written, or their number. For tables that cannot roll back.
    forecast: str | int
    # For a person to read. Without comments, which could pose as a WHERE or as words of dbloupe's own.
    plain_text: str


def for_writes(dialect: Dialect, *, is_confined: bool) -> Dialect:
    writing = dialect.writing
    assert writing
    phrases = {phrase: why for phrase, why in dialect.refused_phrases.items() if phrase not in writing.allowed}
    # A sequence that is named in a string may be another schema's.
    own = replace(writing, allowed=frozenset()) if is_confined else writing
    return replace(dialect, lexicon=writing.lexicon or dialect.lexicon, refused_phrases=phrases, writing=own)


def check_write(sql: str, params: Mapping[str, object], dialect: Dialect) -> CheckedWrite:
    """`dialect` comes from `for_writes`."""
    assert dialect.writing
    tokens, start, end = single_statement(sql, params, dialect)
    head = after_named_queries(tokens, dialect)
    verb = tokens[head].key
    if verb not in _VERBS:
        advice = "execute runs one INSERT, UPDATE or DELETE. Reads go to query."
        raise refusal(tokens[head].text or "the statement", "does not begin one of the writes that may run", advice)
    _check_single_write(tokens, head, dialect)
    clauses = _Clauses(sql, tokens, head, dialect)
    if clauses.find("RETURNING") < len(tokens):
        raise refusal("RETURNING", "gives rows, and execute gives only their count", "Read them with query afterwards.")
    into = clauses.find("INTO")
    is_own = verb == "INSERT" and all(token.key in MODIFIERS for token in tokens.all[head + 1 : into])
    check_phrases(tokens, dialect, spared=into if is_own else None)
    target_end = clauses.end_of_targets()
    return CheckedWrite(
        bind(sql, start, end, tokens.all, params),
        verb,
        verb != "INSERT" and clauses.find("WHERE") == len(tokens),
        frozenset(checked_mentions(tokens, dialect, allowed=dialect.writing.allowed)),
        frozenset(mention for index, mention in mentions_in(tokens, dialect) if head < index < target_end),
        clauses.forecast(),
        "".join(
            " " * (tokens[index - 1].end < token.start) + token.text for index, token in enumerate(tokens.all)
        ).strip(),
    )


def check_called_code(mentions: Collection[Mention], dialect: Dialect, look_up: LookUp) -> None:
    """As for a read. But here no read-only transaction stops a function's own writes, so its text must show none."""
    assert dialect.writing
    allowed = dialect.writing.allowed

    def judged(batch: Collection[Mention]) -> Iterator[StoredCode]:
        for code in look_up([mention for mention in batch if mention.name.lower() not in allowed]):
            may_write = not code.is_view and (code.is_opaque or _acts(code.body or "", dialect))
            yield replace(code, harm=code.harm or ("may make changes of its own" if may_write else None))

    check_stored_code(mentions, replace(dialect, harmless_when_stored=dialect.harmless_when_stored | allowed), judged)


def _check_single_write(tokens: Tokens, head: int, dialect: Dialect) -> None:
    for index, token in enumerate(tokens.all):
        before = tokens[index - 1].key
        is_a_call = tokens[index + 1].key == "(" and token.key in {"INSERT", "REPLACE"}
        is_a_clause = (before, token.key) in {("DO", "UPDATE"), ("KEY", "UPDATE"), ("FOR", "UPDATE"), ("OR", "REPLACE")}
        if token.key in _WRITING_WORDS and index != head and not (is_a_call or is_a_clause or before in dialect.dots):
            advice = "Send one write in each call. If this is a name, quote it."
            raise refusal(f"{token.key} inside the statement", "would be a second write", advice)


def _acts(body: str, dialect: Dialect) -> bool:
    tokens = Tokens(tokenize(body, dialect.lexicon))
    # A definition may begin with its own CREATE OR REPLACE.
    for index in range(tokens.skip(0, "CREATE", "OR", "REPLACE"), len(tokens)):
        word = name_of(tokens[index], dialect.lexicon).upper() if tokens[index].is_name else ""
        is_a_call = tokens[index + 1].key == "(" and word in {"INSERT", "REPLACE", "TRUNCATE"}
        if word in _ACTING_WORDS and not is_a_call and tokens[index - 1].key != "FOR":
            return True
    return False


class _Clauses:
    """The statement's own, as against those in its parentheses."""

    def __init__(self, sql: str, tokens: Tokens, head: int, dialect: Dialect) -> None:
        self._sql, self._tokens, self._head = sql, tokens, head
        self._own = [
            index
            for index in range(head, len(tokens))
            if index not in tokens.enclosing and tokens[index - 1].key not in {"AS", *dialect.dots}
        ]

    def find(self, *keys: str) -> int:
        """The index of the first of them; the end if there is none."""
        return next((index for index in self._own if self._tokens[index].key in keys), len(self._tokens))

    def end_of_targets(self) -> int:
        tokens, verb = self._tokens, self._tokens[self._head].key
        if verb != "INSERT":
            return self.find("SET" if verb == "UPDATE" else "WHERE")
        index = self._head + 1
        while tokens[index].key in MODIFIERS or tokens[index].key == "INTO":
            index += 1
        while tokens[index + 1].key == "." or tokens[index].key == ".":
            index += 1
        return index + 1

    def forecast(self) -> str | int:
        tokens, head, end = self._tokens, self._head, len(self._tokens)
        if tokens[head].key == "INSERT":
            return self._rows_inserted()
        if tokens[head].key == "UPDATE":
            first = tokens.skip(head + 1, "LOW_PRIORITY", "IGNORE")
            rows = f"{self._text(first, self.find('SET'))} {self._text(self.find('WHERE', 'ORDER', 'LIMIT'), end)}"
        else:
            using = self.find("USING")
            rows = self._text((using if using < end and tokens[using + 1].key != "(" else self.find("FROM")) + 1, end)
        return f"{self._text(0, head)} SELECT 1 FROM {rows}"

    def _rows_inserted(self) -> str | int:
        tokens = self._tokens
        end = next((index for index in self._own if tokens.keys(index, 2) == "ON DUPLICATE"), len(tokens))
        nested = (index for index in self._own if tokens.keys(index, 2) in {"( SELECT", "( WITH", "( ("})
        opening = (index for index in self._own if index >= self.end_of_targets() and tokens[index].key in _SOURCES)
        source = min(next(opening, end), next(nested, end))
        if tokens[source].key in {"VALUES", "VALUE"}:
            return sum(source < index < end and tokens[index].key == "(" for index in self._own)
        return 1 if tokens[source].key == "SET" else self._text(source, end)

    def _text(self, first: int, end: int) -> str:
        return self._sql[self._tokens[first].start : self._tokens[end - 1].end] if first < end else ""

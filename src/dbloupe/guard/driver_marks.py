"""Placeholders as drivers write them, turned into the `:name` ones that the guard binds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dbloupe.engines import Dialect
from dbloupe.guard.lexer import tokenize
from dbloupe.guard.tokens import Tokens
from dbloupe.model.errors import ErrorKind, LoupeError

_LONGEST_NUMBER = 9


class _Mark(NamedTuple):
    text: str
    start: int


def bind_by_position(sql: str, values: Sequence[object], dialect: Dialect) -> tuple[str, dict[str, object]]:
    """`?3` takes the third value. A `?`, or a name at its first use, takes the one after the highest so far."""
    numbered, number_of, highest = [], dict[str, int](), 0
    for mark in _marks(sql, dialect):
        digits = mark.text.removeprefix("?")[:_LONGEST_NUMBER]
        number = int(digits) if digits.isdecimal() else number_of.get(mark.text, highest + 1)
        if mark.text != "?":
            number_of[mark.text] = number
        highest = max(highest, number)
        numbered.append((mark, number))
    if highest != len(values) or 0 in number_of.values():
        message = f"the SQL has placeholders for {highest} values, counted from 1, and {len(values)} were given"
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, message)
    return _rewritten(sql, numbered, values)


def bind_by_name(sql: str, values: Mapping[str, object], dialect: Dialect) -> tuple[str, dict[str, object]]:
    """For `@name`. A key may have the `@` or not."""
    number_of = {"@" + name.removeprefix("@"): number for number, name in enumerate(values, 1)}
    if len(number_of) < len(values):
        raise LoupeError(ErrorKind.INVALID_ARGUMENT, "a parameter is given twice, with and without its @")
    numbered = ((mark, number_of[mark.text]) for mark in _marks(sql, dialect) if mark.text in number_of)
    return _rewritten(sql, numbered, list(values.values()))


def _marks(sql: str, dialect: Dialect) -> Iterator[_Mark]:
    tokens = Tokens(tokenize(sql, dialect.lexicon))
    for index, token in enumerate(tokens.all):
        if token.kind == "symbol" and token.text[0] in "?@$:" and token.text != "::":
            after = tokens[index + 1]
            goes_on = after.start == token.end and (
                after.text.isdecimal() or (after.kind == "word" and token.text != "?")
            )
            if (text := token.text + after.text * goes_on) not in {"@", "$", ":"}:
                yield _Mark(text, token.start)


def _rewritten(
    sql: str, numbered: Iterable[tuple[_Mark, int]], values: Sequence[object]
) -> tuple[str, dict[str, object]]:
    parts, params, position = [], {}, 0
    for mark, number in numbered:
        params[name := f"mark_{number}"] = values[number - 1]
        parts += [sql[position : mark.start], f":{name}"]
        position = mark.start + len(mark.text)
        # Without the space, ?AND would become one name.
        parts.append(" " * sql[position : position + 1].isidentifier())
    return "".join(parts) + sql[position:], params

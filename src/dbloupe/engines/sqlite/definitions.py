"""What only the text of a CREATE statement records: comments, CHECK constraints and expressions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dbloupe.engines.dialect import ascii_lower, strip_quotes
from dbloupe.engines.sqlite.dialect import DIALECT

Token = re.Match[str]

_TABLE_CONSTRAINTS = frozenset({"CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"})
# Each begins with fixed text, which is found many times faster than one pattern of alternatives.
_SIGNS = tuple(map(re.compile, ("--", r"/\*", r"CHECK\s*\(", r"AS\s*\(")))
# A comment on the line that opens the statement's body describes the whole table or view.
_OPENING_COMMENT = re.compile(r"[^(\n]*?(?:\s*\(|\bAS\b)[ \t]*(--[^\n]*|/\*.*?\*/)", re.IGNORECASE)


@dataclass(slots=True)
class TableDefinition:
    """Each mapping is by the column's name in lower case."""

    comments: dict[str, str] = field(default_factory=dict)
    enum_values: dict[str, tuple[str, ...]] = field(default_factory=dict)
    expressions: dict[str, str] = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)


def table_comment(sql: str) -> str | None:
    found = _OPENING_COMMENT.match(sql)
    return _comment_text(found[1]) if found else None


def read_table(sql: str) -> TableDefinition:
    definition = TableDefinition()
    # Most tables have none of this, and a catalogue may hold thousands.
    upper = sql.upper()
    if not any(sign.search(upper) for sign in _SIGNS):
        return definition
    tokens = _tokens(sql)
    items = _first_list(tokens)
    _attach_comments(sql, tokens, items, definition)
    for item in items:
        depth = 0
        for index, token in enumerate(item):
            depth += (token[0] == "(") - (token[0] == ")")
            if depth == 0 and token[0].upper() == "CHECK":
                _record_check(_first_list(item[index:])[0], definition)
            elif depth == 0 and token[0].upper() == "AS":
                definition.expressions[_name(item[0])] = _text(_first_list(item[index:])[0])
    return definition


def read_index(sql: str) -> tuple[list[str], str | None]:
    """The text of each key, and a partial index's condition."""
    tokens = list(DIALECT.lexicon.tokens(sql))
    keys = _first_list(tokens)
    after_keys = tokens[tokens.index(keys[-1][-1]) + 2 :]
    without_direction = (key[:-1] if key[-1][0].upper() in {"ASC", "DESC"} else key for key in keys)
    return [_text(key) for key in without_direction], _text(after_keys[1:]) if after_keys else None


def module_arguments(sql: str) -> tuple[str, ...]:
    """The words and quoted texts that a virtual table was made with. Any of them may be a table that it reads."""
    tokens = (token for _, token in _inside_first_parenthesis(_tokens(sql)))
    return tuple(_name(token) for token in tokens if token.lastgroup in {"word", "string", "quoted_name"})


def _attach_comments(sql: str, tokens: Sequence[Token], items: list[list[Token]], definition: TableDefinition) -> None:
    """A comment belongs to the column on its line, or else to the column below it."""
    opening = _OPENING_COMMENT.match(sql)
    position = 0
    for comment in tokens:
        if comment.lastgroup != "comment" or not items or comment.start() < (opening.end() if opening else 0):
            continue
        while position < len(items) and items[position][0].start() < comment.start():
            position += 1
        trails = position > 0 and "\n" not in sql[items[position - 1][-1].end() : comment.start()]
        owner = items[position - trails] if position - trails < len(items) else None
        if owner and owner[0][0].upper() not in _TABLE_CONSTRAINTS:
            name = _name(owner[0])
            definition.comments[name] = f"{definition.comments.get(name, '')} {_comment_text(comment[0])}".strip()


def _record_check(condition: Sequence[Token], definition: TableDefinition) -> None:
    """`column IN ('a', 'b')` is how SQLite spells an enum."""
    values = condition[3:-1:2]
    frame = [token[0].upper() for token in (*condition[1:3], *condition[4:-1:2], condition[-1])]
    if (
        values
        and frame == ["IN", "(", *[","] * (len(values) - 1), ")"]
        and all(v.lastgroup == "string" for v in values)
    ):
        definition.enum_values[_name(condition[0])] = tuple(strip_quotes(value[0]) for value in values)
    else:
        definition.checks.append(_text(condition))


def _tokens(sql: str) -> list[Token]:
    return [token for token in DIALECT.lexicon.pattern.finditer(sql) if token.lastgroup != "space"]


def _first_list(tokens: Sequence[Token]) -> list[list[Token]]:
    """What stands between the commas of the first parenthesis, without comments."""
    items: list[list[Token]] = [[]]
    for depth, token in _inside_first_parenthesis(tokens):
        if depth == 1 and token[0] == ",":
            items.append([])
        elif token.lastgroup != "comment":
            items[-1].append(token)
    return [item for item in items if item]


def _inside_first_parenthesis(tokens: Sequence[Token]) -> Iterator[tuple[int, Token]]:
    depth = 0
    for token in tokens:
        if token[0] == ")" and (depth := depth - 1) == 0:
            return
        if depth:
            yield depth, token
        depth += token[0] == "("


def _name(token: Token) -> str:
    return ascii_lower(token[0] if token.lastgroup == "word" else strip_quotes(token[0]))


def _text(tokens: Sequence[Token]) -> str:
    return " ".join(tokens[0].string[tokens[0].start() : tokens[-1].end()].split("\n"))


def _comment_text(comment: str) -> str:
    return " ".join((comment[2:] if comment.startswith("--") else comment[2:-2]).split())

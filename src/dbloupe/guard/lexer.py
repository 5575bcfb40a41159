"""Splitting SQL into tokens exactly where its engine would."""

import re
from typing import NamedTuple

from dbloupe.engines import Lexicon

_COMMENT_MARK = re.compile(r"/\*|\*/")


class Token(NamedTuple):
    # The name of the form in `Lexicon.pattern` that matched.
    kind: str
    text: str
    start: int
    # A word in upper case, or a symbol. Empty for all else, so that no quoted text passes for a keyword.
    key: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_name(self) -> bool:
        return self.kind in {"word", "quoted_name"}


def tokenize(sql: str, lexicon: Lexicon, position: int = 0) -> list[Token]:
    """Every token but spaces and comments. An `unclosed` or `refused` token ends the list."""
    tokens: list[Token] = []
    match = lexicon.pattern.match
    while found := match(sql, position):
        kind, text, start, position = str(found.lastgroup), found[0], position, found.end()
        if kind == "nested_comment":
            position = _end_of_nested_comment(sql, position)
            kind = "comment" if position else "unclosed"
        if kind in {"space", "comment"}:
            continue
        # Python's upper() also turns the long s and dotless i into S and I, which would invent keywords.
        key = text.upper() if kind in {"word", "symbol"} and text.isascii() else ""
        tokens.append(Token(kind, text, start, key))
        if kind in {"unclosed", "refused"}:
            break
    return tokens


def name_of(token: Token, lexicon: Lexicon) -> str:
    """The stored spelling of the name that a token stands for."""
    return lexicon.fold(token.text) if token.kind == "word" else lexicon.unquote(token.text)


def _end_of_nested_comment(sql: str, position: int) -> int:
    """0 if the comment never ends."""
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, position):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return 0

"""The tokens of a statement that is about to be sent, or of a definition that the server wrote."""

from dataclasses import replace
from typing import NamedTuple

from dbloupe.engines.camusdb.dialect import DIALECT


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    # A word in upper case, or a symbol. Empty for all else.
    key: str

    @property
    def name(self) -> str | None:
        return self.text.strip("`") if self.kind in {"word", "quoted_name"} else None


# Without the refusals, which have no say over what the server itself wrote.
_LEXICON = replace(DIALECT.lexicon, refused={})


def tokens_of(sql: str) -> list[Token]:
    found = ((str(match.lastgroup), match[0], match.start()) for match in _LEXICON.tokens(sql))
    return [Token(kind, text, start, text.upper() if kind in {"word", "symbol"} else "") for kind, text, start in found]

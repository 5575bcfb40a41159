"""An engine's SQL as data: how its text splits into tokens, and which statements only read."""

import re
import string
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property  # noqa: TID251 (it only compiles a pattern)

from dbloupe.engines.phrasebook import Phrasebook
from dbloupe.model.catalog import Column, TableName

NON_ASCII = r"\x80-\U0010ffff"
SINGLE_QUOTED = r"'(?:[^']++|'')*+'"
DOUBLE_QUOTED = r'"(?:[^"]++|"")*+"'
BACKTICKED = r"`(?:[^`]++|``)*+`"
DOLLAR_TAG = rf"\$(?:[A-Za-z_{NON_ASCII}][A-Za-z0-9_{NON_ASCII}]*+)?\$"
DOLLAR_QUOTED = rf"(?P<dollar_tag>{DOLLAR_TAG}).*?(?P=dollar_tag)"

_TO_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_PLAIN_NAME = re.compile(r"[^\W\d]\w*")


def ascii_lower(text: str) -> str:
    """Databases fold only A to Z; `str.lower` would also turn the Kelvin sign into k."""
    return text.lower() if text.isascii() else text.translate(_TO_LOWER)


def strip_quotes(text: str) -> str:
    closing = text[-1]
    return text[1:-1].replace(closing * 2, closing)


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True)
class Lexicon:
    """Regular expressions for the tokens, tried in the order of `pattern`. A dot matches line ends too."""

    comment: str
    string: str
    quoted_name: str
    # What opens a string, name or comment. It is tried only after the whole form has failed to match.
    unclosed: str
    # Whether `/* /* */ */` is one comment. If so, `comment` holds the other forms only.
    nested_comments: bool = False
    space: str = r"[ \t\n\r\f]++"
    number: str = r"(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
    word: str = rf"[A-Za-z_{NON_ASCII}][A-Za-z0-9_${NON_ASCII}]*+"
    symbol: str = r"::|."
    # Forms that cannot be read safely, each with the reason. They are tried before all else.
    refused: Mapping[str, str] = field(default_factory=dict)
    unquote: Callable[[str], str] = strip_quotes
    # The stored spelling of a name written without quotes.
    fold: Callable[[str], str] = str

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        forms = {
            "refused": "|".join(self.refused) or "(?!)",
            "space": self.space,
            "comment": self.comment,
            "nested_comment": r"/\*" if self.nested_comments else "(?!)",
            "string": self.string,
            "quoted_name": self.quoted_name,
            "unclosed": self.unclosed,
            "number": self.number,
            "word": self.word,
            "symbol": self.symbol,
        }
        return re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in forms.items()), re.DOTALL)

    def tokens(self, sql: str) -> Iterator[re.Match[str]]:
        """All but spaces and comments. Unlike the guard's lexer, it does not follow `nested_comments`."""
        return (token for token in self.pattern.finditer(sql) if token.lastgroup not in {"space", "comment"})


class Form(Enum):
    """What follows the words that begin a reading statement."""

    QUERY = auto()
    # Named queries, and then a query. Each is checked as a statement of its own.
    WITH = auto()
    # Anything, as after SHOW. It reads, but it has no plan.
    COMMAND = auto()
    # Options, and then a reading statement.
    EXPLAIN = auto()
    # As EXPLAIN, or else a table's name.
    DESCRIBE = auto()
    # A name from `Dialect.pragmas`, perhaps with an argument.
    PRAGMA = auto()


@dataclass(frozen=True)
class Protection:
    """What hide and mask rules need to know of a dialect."""

    # sqlglot's name for it.
    parser: str
    # A NULL of a column's type, given the table as SQL. It must need no right to read that column.
    null_of: Callable[[str, Column], str] = lambda table, column: "NULL"
    # The first words of statements that are not queries, and yet show nothing of any table.
    harmless_commands: frozenset[str] = frozenset()
    # A regular expression for runs of upper-case tokens that reach the catalogue.
    # A double quote marks a token that cannot be a keyword, and a DESC that only sorts is left out.
    closed_phrases: str = "(?!)"
    # Whether a table's name is also a type's.
    has_row_types: bool = False
    # Whether a named query sees itself and those after it without RECURSIVE.
    always_recursive: bool = False
    # Whether TABLESAMPLE needs a table, and so must move inside a projection.
    samples_only_tables: bool = False


@dataclass(frozen=True)
class Writing:
    """What the write tools need to know of a dialect."""

    # In upper case and without arguments: the types that create_table accepts.
    column_types: frozenset[str]
    # What may stand in a write although it is refused in a read: lower-case names, and phrases.
    allowed: frozenset[str] = frozenset()
    # In place of the dialect's own, if that refuses the words that begin a write.
    lexicon: Lexicon | None = None
    most_parameters: int = 30_000
    most_rows_in_insert: int = 500
    # In upper case: the types that a bound string becomes only by a CAST.
    cast_types: frozenset[str] = frozenset()
    # In upper case: what a column's default may be besides a value.
    computed_defaults: frozenset[str] = words("CURRENT_TIMESTAMP CURRENT_DATE")
    default_clause: str = "DEFAULT {}"
    # An index within CREATE TABLE, with {name} and {column}. None where there is no such clause.
    index_clause: str | None = None
    creates_databases: bool = False


@dataclass(frozen=True)
class Dialect:
    """The guard's rules for one engine. In each `refused_` mapping the value completes "X is refused: it ..."."""

    lexicon: Lexicon
    # The opening words, in upper case, of each statement that reads. Whatever is not here is refused.
    statements: Mapping[str, Form]
    # In upper case: the words that need quotes to be a name.
    reserved_words: frozenset[str]
    explain_options: frozenset[str] = frozenset()
    # What makes a query give its plan as rows, without running: the usual way first, then each of the plan modes.
    plan_prefixes: Mapping[str | None, str] = field(default_factory=lambda: {None: "EXPLAIN "})
    # For each pragma that reads, whether it still only reads when it is given an argument.
    pragmas: Mapping[str, bool] = field(default_factory=dict)
    # Runs of upper-case words and symbols, separated by spaces, such as "FOR UPDATE".
    refused_phrases: Mapping[str, str] = field(default_factory=dict)
    # Regular expressions for lower-case names, quoted or not: before "(", after a dot, and anywhere.
    refused_functions: Mapping[str, str] = field(default_factory=dict)
    refused_members: Mapping[str, str] = field(default_factory=dict)
    refused_names: Mapping[str, str] = field(default_factory=dict)
    # The symbols that act as a dot.
    dots: frozenset[str] = frozenset({"."})
    # Whether a string may stand for a table's name, as in FROM 'orders'.
    strings_name_tables: bool = False
    # Functions whose arguments are queries. They run only with plain literals, which are checked in turn.
    query_functions: frozenset[str] = frozenset()
    # Functions that a stored function may call although a statement may not.
    harmless_when_stored: frozenset[str] = frozenset()
    name_quotes: tuple[str, str] = ('"', '"')
    phrasebook: Phrasebook = field(default_factory=Phrasebook)
    # None where hide and mask rules cannot be made to hold. With it, `Catalog.relations` is needed too.
    protection: Protection | None = None
    # A regular expression for the lower-case qualified names of other schemas that a tenant may still use.
    shared_names: str = "(?!)"
    # None for an engine that only reads. With it, `Engine.connect_writer` is needed too.
    writing: Writing | None = None

    def quote(self, name: str) -> str:
        opening, closing = self.name_quotes
        return opening + name.replace(closing, closing * 2) + closing

    def spell(self, name: str) -> str:
        """A stored name ready to paste into SQL, quoted only where it must be."""
        plain = (
            _PLAIN_NAME.fullmatch(name) and re.fullmatch(self.lexicon.word, name) and self.lexicon.fold(name) == name
        )
        return name if plain and name.upper() not in self.reserved_words else self.quote(name)

    def opening_word(self, sql: str) -> str:
        return next((token[0].upper() for token in self.lexicon.tokens(sql)), "")

    def query_of_view(self, create_view: str) -> str:
        tokens = self.lexicon.tokens(create_view)
        return next(create_view[token.end() :] for token in tokens if token[0].upper() == "AS")

    def spell_schema(self, schema: str) -> str:
        """To override where a schema's name has several parts."""
        return self.spell(schema)

    def spell_table(self, table: TableName) -> str:
        if table.bare or table.schema is None:
            return self.spell(table.name)
        return f"{self.spell_schema(table.schema)}.{self.spell(table.name)}"

    def quote_table(self, table: TableName) -> str:
        """With its schema even where it is bare, for SQL that must not depend on the default schema."""
        return ".".join(self.quote(part) for part in (table.schema, table.name) if part)

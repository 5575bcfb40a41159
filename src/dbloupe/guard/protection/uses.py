"""Whether SQL can reach a table's protected columns. It is cleared only if it names each one that it uses.

This is for where no projection can stand: in a view's own text, and for the table that a write changes.
"""

from collections.abc import Collection, Iterator

from dbloupe.engines import words
from dbloupe.guard.places import begins_a_query
from dbloupe.guard.protection.names import Names
from dbloupe.guard.protection.parsed import Parsed, Reference

# Each picks columns by a pattern, by position or by what is left over.
_PICK_COLUMNS = words("NATURAL PIVOT UNPIVOT PIVOT_WIDER PIVOT_LONGER SUMMARIZE TABLE MATCH #")
_AFTER_A_STAR = words("FROM EXCLUDE EXCEPT REPLACE RENAME LIKE ILIKE GLOB SIMILAR NOT AS INTO WHERE")
_AFTER_A_WRITTEN_TABLE = words("SET VALUES VALUE DEFAULT OVERRIDING")
# Some engines cut a longer name short, so that two spellings are one name.
_LONGEST_NAME_BYTES = 63


class Use:
    """Of the table at one reference. Column names are in their loosest spelling."""

    def __init__(self, names: Names, parsed: Parsed, reference: Reference) -> None:
        self._names, self._tokens, self._reference, self._stars = names, names.tokens, reference, parsed.stars
        self._own = {names.loose.get(index) for index in (reference.last, reference.alias) if index is not None}
        self._own |= {"excluded"} if reference.is_inserted_into else set()
        self._is_in_a_write = any(each.is_written for each in parsed.references)
        self._naming_tables = {index for each in parsed.references for index in (each.last, each.alias)}
        self._others = {names.loose.get(index) for index in self._naming_tables if index is not None} - self._own

    def named(self, columns: Collection[str]) -> Iterator[int]:
        """The tokens that may mean one of `columns`."""
        for index, name in self._names.loose.items():
            if name in columns and self._may_be_a_value(index) and not self._is_of_another_table(index):
                yield index

    def strangers(self, columns: Collection[str]) -> set[int]:
        """The names after the table's own and a dot that are not among `columns`."""
        loose, tokens = self._names.loose, self._tokens
        after_dot = (index for index in loose if tokens[index - 1].key == "." and loose.get(index - 2) in self._own)
        return {index for index in after_dot if loose[index] not in columns and index not in self._naming_tables}

    def is_whole(self, columns: Collection[str], spared: Collection[int | None] = ()) -> bool:
        """Whether any of the table's `columns` may be used without being named, other than by the `spared` tokens."""
        tokens, reference, loose = self._tokens, self._reference, self._names.loose
        if reference.is_used_whole or reference.needs_the_table or self._has_an_unclear_alias():
            return True
        for index, token in enumerate(tokens.all):
            if token.key in _PICK_COLUMNS or tokens.keys(index, 2) in {"COLUMNS (", "( FROM"}:
                return True
            if token.key == "*" and index not in spared and self._may_expand_here(index):
                return True
            if token.is_name and len(self._names.stored[index].encode()) > _LONGEST_NAME_BYTES:
                return True
            # In place of a column, the table's name is its row. So is it before a dot and a function's name.
            is_own = loose.get(index) in self._own and self._may_be_a_value(index)
            is_qualifier = (
                tokens[index + 1].key == "." and loose.get(index + 2) in columns and tokens[index + 3].key != "("
            )
            if is_own and not is_qualifier and index + 2 not in spared:
                return True
        return False

    def _has_an_unclear_alias(self) -> bool:
        """The parser takes some words for keywords that an engine takes for an alias, of the table or of its join."""
        tokens, reference = self._tokens, self._reference
        ends, level = [reference.last], tokens.enclosing.get(reference.last)
        while level is not None and not begins_a_query(tokens, level):
            ends.append(tokens.brackets[level].end)
            level = tokens.enclosing.get(level)
        for end in ends:
            index = tokens.skip(end + 1, "*", "AS")
            is_keyword = tokens[index].key in self._names.dialect.reserved_words or (
                reference.is_written and tokens[index].key in _AFTER_A_WRITTEN_TABLE and tokens[index - 1].key != "AS"
            )
            if tokens[index].kind == "string" or (
                tokens[index].is_name and not is_keyword and index != reference.alias
            ):
                return True
        return False

    def _may_be_a_value(self, index: int) -> bool:
        tokens = self._tokens
        if index in self._naming_tables or (tokens[index - 1].key == "AS" and tokens[index - 2].key not in {".", "AS"}):
            return False
        is_dotted = "." in {tokens[index - 1].key, tokens[index + 1].key}
        if self._is_assigned(index) and not is_dotted:
            return self._reference.is_written
        is_joined_on = tokens[tokens.enclosing.get(index, 0) - 1].key == "USING"
        return tokens[index].kind != "string" or is_dotted or is_joined_on

    def _is_assigned(self, index: int) -> bool:
        """Whether it is a column that a write fills. There a string may stand for a name."""
        tokens, level = self._tokens, self._tokens.enclosing.get(index)
        first, last = (index, index) if level is None else (level, tokens.brackets[level].end)
        if first in tokens.enclosing or (level is not None and begins_a_query(tokens, level)):
            return False
        is_set = tokens[first - 1].key in {"SET", ",", "UPDATE"} and tokens[last + 1].key == "="
        is_listed = level is not None and level - 1 in self._naming_tables
        is_whole_item = level is None or (tokens[index - 1].key in {"(", ","} and tokens[index + 1].key in {")", ","})
        return (is_set or is_listed) and is_whole_item and self._is_in_a_write

    def _is_of_another_table(self, index: int) -> bool:
        return self._tokens[index - 1].key == "." and self._names.loose.get(index - 2) in self._others

    def _may_expand_here(self, star: int) -> bool:
        tokens, query = self._tokens, self._query_around(star)
        # After a dot it is judged by the name before it. Under EXISTS, no value of it is used.
        if tokens[star - 1].key == "." or tokens.keys(star - 2, 4) == "COUNT ( * )" or self._reference.is_inserted_into:
            return False
        if self._is_in_a_write and query is not None and tokens.keys(query - 1, 4) == "EXISTS ( SELECT *":
            return False
        is_star = star in self._stars or not self._multiplies(star)
        return is_star and query == self._query_around(self._reference.last)

    def _query_around(self, index: int) -> int | None:
        level = self._tokens.enclosing.get(index)
        while level is not None and not begins_a_query(self._tokens, level):
            level = self._tokens.enclosing.get(level)
        return level

    def _multiplies(self, star: int) -> bool:
        before, after = self._tokens[star - 1], self._tokens[star + 1]
        is_operand = before.kind != "symbol" and before.key not in self._names.dialect.reserved_words
        begins_a_value = after.key in {"(", ":", "-"} or after.kind not in {"symbol", "end"}
        return (is_operand or before.key in {")", "]", "END"}) and begins_a_value and after.key not in _AFTER_A_STAR

"""Whether a statement can reach a table's protected columns. It is cleared only if it names each one that it uses."""

from collections.abc import Collection, Iterator

from dbloupe.engines import words
from dbloupe.guard.places import begins_a_query
from dbloupe.guard.protection.names import Names
from dbloupe.guard.protection.parsed import Parsed, Reference
from dbloupe.guard.tokens import Tokens

# Each picks columns by a pattern, by position or by what is left over.
_PICK_COLUMNS = words("NATURAL PIVOT UNPIVOT PIVOT_WIDER PIVOT_LONGER SUMMARIZE TABLE MATCH #")
_AFTER_A_STAR = words("FROM EXCLUDE EXCEPT REPLACE RENAME LIKE ILIKE GLOB SIMILAR NOT AS INTO")


class Use:
    """Of the table at one reference. Column names are in their loosest spelling."""

    def __init__(self, names: Names, parsed: Parsed, reference: Reference) -> None:
        self._names, self._tokens, self._reference = names, names.tokens, reference
        self._own = {names.loose.get(index) for index in (reference.last, reference.alias) if index is not None}
        self._naming_tables = {index for each in parsed.references for index in (each.last, each.alias)}
        self._others = {names.loose.get(index) for index in self._naming_tables if index is not None} - self._own

    def named(self, columns: Collection[str]) -> Iterator[int]:
        """The tokens that may mean one of `columns`."""
        for index, name in self._names.loose.items():
            if name in columns and self._may_be_a_value(index) and not self._is_of_another_table(index):
                yield index

    def strangers(self, columns: Collection[str]) -> set[int]:
        """The names after the table's own and a dot that are not among `columns`."""
        loose = self._names.loose
        after_dot = (
            index for index in loose if self._tokens[index - 1].key == "." and loose.get(index - 2) in self._own
        )
        return {index for index in after_dot if loose[index] not in columns and index not in self._naming_tables}

    def is_whole(self, columns: Collection[str], spared: Collection[int | None] = ()) -> bool:
        """Whether any of the table's `columns` may be used without being named, other than by the `spared` tokens."""
        tokens, reference = self._tokens, self._reference
        if reference.is_used_whole or reference.needs_the_table:
            return True
        for index, token in enumerate(tokens.all):
            if token.key in _PICK_COLUMNS or tokens.keys(index, 2) in {"COLUMNS (", "( FROM"}:
                return True
            if token.key == "*" and index not in spared and self._may_expand_here(index):
                return True
            # In place of a column, the table's name is its row. So is it before a dot and a function's name.
            is_own = self._names.loose.get(index) in self._own and self._may_be_a_value(index)
            is_qualifier = tokens[index + 1].key == "." and self._names.loose.get(index + 2) in columns
            if is_own and not is_qualifier and index + 2 not in spared:
                return True
        return False

    def _may_be_a_value(self, index: int) -> bool:
        tokens = self._tokens
        is_label = tokens[index - 1].key == "AS" and tokens[index - 2].key not in {".", "AS"}
        is_text = tokens[index].kind == "string" and "." not in {tokens[index - 1].key, tokens[index + 1].key}
        # A string can also be one of the columns that are written to.
        is_text = is_text and tokens[index + 1].key not in {"=", ",", ")"}
        return index not in self._naming_tables and not is_label and not is_text

    def _is_of_another_table(self, index: int) -> bool:
        tokens = self._tokens
        return tokens[index - 1].key == "." and self._names.loose.get(index - 2) in self._others

    def _may_expand_here(self, star: int) -> bool:
        tokens, level = self._tokens, self._tokens.enclosing.get(star)
        if level is not None and begins_a_query(tokens, level):
            is_in_scope = level < self._reference.last < tokens.brackets[level].end
        else:
            is_in_scope = not self._reference.is_inserted_into and tokens.keys(star - 2, 4) != "COUNT ( * )"
        # After a dot it is judged by the name before it.
        is_qualified = tokens[star - 1].key == "."
        return is_in_scope and not is_qualified and not _multiplies(tokens, star, self._names.dialect.reserved_words)


def _multiplies(tokens: Tokens, star: int, reserved: Collection[str]) -> bool:
    before, after = tokens[star - 1], tokens[star + 1]
    ends_a_value = before.key in {")", "]", "END"} or (before.kind != "symbol" and before.key not in reserved)
    begins_a_value = after.key in {"(", ":", "-"} or after.kind not in {"symbol", "end"}
    return ends_a_value and begins_a_value and after.key not in _AFTER_A_STAR

"""A statement made safe under the rules: a projection in place of each protected table, and no way to a hidden one.

A token stays as it was typed only if both sqlglot and our own reading say that it is no table. Whatever else they get
wrong costs an error, never a value.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from dbloupe.guard.effects import loosest_spelling
from dbloupe.guard.places import table_places
from dbloupe.guard.protection.cover import USE_THE_TOOLS, Cover
from dbloupe.guard.protection.covers import Covers
from dbloupe.guard.protection.edits import Edits
from dbloupe.guard.protection.names import Names, meant_by
from dbloupe.guard.protection.parsed import Parsed, Reference, unresolved
from dbloupe.guard.protection.projection import Projection
from dbloupe.guard.protection.uses import Use
from dbloupe.guard.refusal import refusal
from dbloupe.model.errors import LoupeError

_NAME_THE_COLUMNS = "Name each column, with its table's name where several have it, and leave out the masked ones."


@dataclass(frozen=True, slots=True)
class Rewritten:
    edits: Edits
    # The tables that it reads, where the rules bear on them.
    covers: Sequence[Cover] = ()
    # Set if it could not be parsed. The edits then cut it off from all such tables, and it is good only for letting
    # the database point out a syntax error.
    unparsed: LoupeError | None = None


def rewrite(names: Names, covers: Covers, *, writes: bool) -> Rewritten:
    suspects, places = covers.of_names(names, names.possible_tables()), table_places(names.tokens)
    unknown = {
        index
        for index in places.intersection(names.possible_tables())
        if names.tokens[index + 1].key != "("
        and (names.tokens[index].key not in names.dialect.reserved_words or names.tokens[index - 1].key == ".")
        and not covers.knows(names.mention(index))
    }
    if not suspects and not unknown:
        return Rewritten(Edits(names))
    from dbloupe.guard.protection.parsing import parse

    try:
        parsed = parse(names, covers.protection)
    except LoupeError as error:
        edits = Edits(names)
        for index in suspects:
            edits.make_absent(index)
        return Rewritten(edits, unparsed=error if suspects else None)
    return _Rewriter(names, covers, parsed, writes=writes).rewrite(suspects, unknown, places)


class _Rewriter:
    def __init__(self, names: Names, covers: Covers, parsed: Parsed, *, writes: bool) -> None:
        self._names, self._tokens, self._dialect = names, names.tokens, names.dialect
        self._protection, self._parsed, self._writes = covers.protection, parsed, writes
        self._edits = Edits(names)
        self._read: list[Cover] = []

    def rewrite(
        self, suspects: Mapping[int, Sequence[Cover]], unknown: Collection[int], places: Collection[int]
    ) -> Rewritten:
        references = {reference.last: reference for reference in self._parsed.references}
        for index, found in suspects.items():
            reference = references.get(index)
            if index in self._parsed.named_queries:
                self._edits.rename_query(index)
            elif reference and reference.defined_at is not None:
                self._edits.rename_query(index, keep_name=reference.alias is None)
            elif reference:
                self._table(reference, found)
            elif index in places or self._may_be_a_type(index, found):
                self._unclear(index, found)
        # Should the database know a table that the look-up did not, no rule would have been applied to it.
        aliases = {self._names.loose.get(each.alias or -1) for each in references.values() if self._writes}
        for index in references.keys() & unknown:
            if references[index].defined_at is None and self._names.loose[index] not in aliases:
                self._edits.make_absent(index)
        return Rewritten(self._edits, self._read)

    def _may_be_a_type(self, index: int, found: Sequence[Cover]) -> bool:
        """A row type has no values, but it has the names."""
        following = self._tokens[index + 1]
        is_plain = following.key == "(" or (index in self._parsed.plain_names and following.kind != "string")
        return self._protection.has_row_types and not is_plain and any(each.is_absent or each.hidden for each in found)

    def _unclear(self, index: int, found: Sequence[Cover]) -> None:
        if all(cover.is_absent for cover in found):
            self._edits.make_absent(index)
        elif not all(cover.is_open for cover in found):
            raise unresolved(f"may use {self._tokens[index].text} as a table or a type, in a way that cannot be traced")

    def _table(self, reference: Reference, found: Sequence[Cover]) -> None:
        path = self._names.path(reference.first, reference.last)
        meant = meant_by(path, (cover.relation for cover in found if not cover.is_absent))
        if not meant:
            self._edits.make_absent(reference.last)
            return
        if len(meant) > 1:
            raise unresolved(f"names {'.'.join(path)}, which may mean several tables")
        cover = next(each for each in found if each.relation is meant[0])
        if cover.refusal:
            raise refusal(".".join(path), cover.refusal, USE_THE_TOOLS if cover.relation.is_system else None)
        self._read.append(cover)
        if cover.protected and self._writes:
            self._check_write(reference, cover)
        if cover.protected and not reference.is_written:
            Projection(self._names, self._protection, reference, cover).put_into(self._edits)
        elif len(found) > 1:
            # The engine is left no choice among tables of one name.
            table = self._dialect.spell_table(replace(cover.relation.name, bare=False))
            self._edits.replace(reference.first, reference.last, table)

    def _check_write(self, reference: Reference, cover: Cover) -> None:
        """A NULL in place of a value would make a write change the wrong rows, so it is refused instead."""
        use = Use(self._names, self._parsed, reference)
        for index in use.named(cover.masked):
            raise refusal("the write", f"uses {self._names.stored[index]}, which is masked", _NAME_THE_COLUMNS)
        unlisted = (loosest_spelling(column.name) for column in cover.relation.unlisted_columns)
        strangers = use.strangers(columns := {*cover.column_names, *unlisted})
        if (reference.is_written or cover.masked) and use.is_whole(columns, strangers):
            name = self._dialect.spell_table(cover.relation.name)
            raise refusal("the write", f"may use columns of {name} that it does not name", _NAME_THE_COLUMNS)
        for index in (*use.named(cover.hidden), *strangers) if reference.is_written else ():
            self._edits.make_absent(index)

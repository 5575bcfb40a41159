"""Applying the rules to tables and views, and following what each shares with others."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from dbloupe.config.access import AccessRules, Rule
from dbloupe.engines import Dialect
from dbloupe.guard.effects import LookUp, loosest_spelling, mentions_in
from dbloupe.guard.places import table_places
from dbloupe.guard.protection.cover import LOOKS_AROUND, READS_WITHHELD, UNTRACED, Cover
from dbloupe.guard.protection.names import Names
from dbloupe.guard.protection.views import closed, over_tables
from dbloupe.model.catalog import Relation, TableName
from dbloupe.model.statement import Mention, StoredCode

Relations = Callable[[Collection[Mention]], Sequence[Relation]]

# Of views upon views. It keeps within Python's stack.
_DEEPEST = 40
# A long string is no table's name, and need not be sent to ask.
_LONGEST_NAME = 1000


class Covers:
    """Lasts for one call, so that a view or a column made a moment ago is seen."""

    def __init__(
        self, rules: AccessRules, dialect: Dialect, relations: Relations, stored_code: LookUp = lambda mentions: ()
    ) -> None:
        assert dialect.protection
        self.protection = dialect.protection
        self._rules, self._dialect = rules, dialect
        self._relations, self._stored_code = relations, stored_code
        self._asked: set[Mention] = set()
        self._by_name: defaultdict[str, dict[TableName, Relation]] = defaultdict(dict)
        self._covers: dict[TableName, Cover] = {}
        self._depth = 0

    def of_tables(self, tables: Iterable[TableName]) -> dict[TableName, Cover]:
        """One that the database does not have is absent."""
        wanted = list(tables)
        self._fetch(Mention(table.name, table.schema) for table in wanted)
        found = {table: self._by_name[loosest_spelling(table.name)].get(table) for table in wanted}
        # One look-up for all the views, in place of one for each.
        queries = [Names.of(each.query, self._dialect) for each in found.values() if each and each.query]
        self._fetch(query.mention(index) for query in queries for index in _read_by(query))
        return {
            table: self._cover(relation) if relation else Cover(Relation(table), is_absent=True)
            for table, relation in found.items()
        }

    def of_names(self, names: Names, indexes: Iterable[int]) -> dict[int, list[Cover]]:
        """All that each of these tokens may mean, if the rules bear on any of it."""
        mentions = {index: names.mention(index) for index in indexes}
        self._fetch(mentions.values())
        found = {index: list(map(self._cover, self._reached_by(mention))) for index, mention in mentions.items()}
        return {index: covers for index, covers in found.items() if not all(each.is_untouched for each in covers)}

    def knows(self, mention: Mention) -> bool:
        self._fetch([mention])
        return bool(self._reached_by(mention))

    def closed_function(self, names: Names) -> tuple[str, str] | None:
        """A function in the text that may not run, and the reason. No projection reaches into a function's body."""
        seen: set[Mention] = set()
        pending: list[tuple[str | None, Names]] = [(None, names)]
        while pending:
            caller, text = pending.pop()
            calls = {mention for _, mention in mentions_in(text.tokens, self._dialect)} - seen
            seen |= calls
            for code in self._stored_code(calls) if calls else ():
                body = Names.of("" if code.is_view else code.body or "", self._dialect)
                if not code.is_view and (reason := self._why_closed(code, body)):
                    return caller or code.name, reason
                pending.append((caller or code.name, body))
        return None

    def _why_closed(self, code: StoredCode, body: Names) -> str | None:
        if code.looks_around:
            return LOOKS_AROUND
        is_cut_short = body.tokens[len(body.tokens) - 1].kind in {"unclosed", "refused"}
        if code.is_opaque or is_cut_short or "execute" in body.loose.values():
            return UNTRACED
        found = self.of_names(body, _read_by(body)).values()
        return None if all(cover.is_open for covers in found for cover in covers) else READS_WITHHELD

    def _fetch(self, mentions: Iterable[Mention]) -> None:
        if fresh := {mention for mention in mentions if 0 < len(mention.name) <= _LONGEST_NAME} - self._asked:
            self._asked |= fresh
            for relation in self._relations(fresh):
                for name in relation.name.name, *relation.spellings:
                    self._by_name[loosest_spelling(name)].setdefault(relation.name, relation)

    def _reached_by(self, mention: Mention) -> list[Relation]:
        """Many a column is named like a view of information_schema, which a bare name does not reach."""
        return [
            relation
            for relation in self._by_name[loosest_spelling(mention.name)].values()
            if relation.name.bare or mention.qualifier is not None or not relation.is_system
        ]

    def _cover(self, relation: Relation) -> Cover:
        if relation.name not in self._covers:
            # This is the answer for a view that turns out to lead back to itself.
            self._covers[relation.name] = Cover(relation, refusal=UNTRACED)
            self._depth += 1
            try:
                if self._depth < _DEEPEST:
                    self._covers[relation.name] = self._judge(relation)
            finally:
                self._depth -= 1
        return self._covers[relation.name]

    def _judge(self, relation: Relation) -> Cover:
        absent = Cover(relation, is_absent=True)
        if any(map(self._rules.hides_table, (relation.name, *relation.ancestors))):
            return absent
        if relation.is_system:
            return Cover(relation, refusal=LOOKS_AROUND)
        if (owner := relation.storage_of) and not self.of_tables([owner])[owner].is_open:
            return absent
        cover = self._by_columns(relation)
        if relation.query is not None:
            cover = self._as_view(cover, Names.of(relation.query, self._dialect))
        has_nothing_left = cover.hidden and cover.hidden.issuperset(cover.column_names)
        if has_nothing_left or self._names_any(relation.key_above, cover.protected):
            return absent
        if sources := [each for each in self._sources_of(relation) if not each.is_open]:
            cover = closed(cover, READS_WITHHELD, sources)
        if any(map(self._rules.hides_table, relation.descendants)):
            cover = replace(cover, refusal=READS_WITHHELD)
        return replace(
            cover,
            refusal=UNTRACED if relation.is_opaque else cover.refusal,
            has_telling_partitions=self._names_any(relation.key_within, cover.protected),
        )

    def _by_columns(self, relation: Relation) -> Cover:
        """A parent shows its children's rows, so a rule for either holds for both."""
        family = (relation.name, *relation.ancestors, *relation.descendants)
        columns = {loosest_spelling(each.name): each for each in (*relation.columns, *relation.unlisted_columns)}

        def matching(rules: Sequence[Rule]) -> set[str]:
            about = [(rule, next(filter(rule.is_about, family), None)) for rule in rules]
            return {
                name
                for rule, table in about
                for name, column in columns.items()
                if table and rule.is_about_column(table, column.name)
            }

        hidden = matching(self._rules.hide_columns)
        protected = more = hidden | matching(self._rules.mask_columns)
        # What is computed from a protected column is masked in its turn.
        while more:
            more = {name for name in columns.keys() - protected if self._names_any(columns[name].generated, more)}
            protected = protected | more
        return Cover(relation, hidden=frozenset(hidden), masked=frozenset(protected - hidden))

    def _as_view(self, view: Cover, query: Names) -> Cover:
        if tables := self.of_names(query, _read_by(query)):
            view = over_tables(view, query, tables, self.protection)
        function = None if view.refusal else self.closed_function(query)
        return replace(view, refusal=function[1]) if function else view

    def _sources_of(self, relation: Relation) -> list[Cover]:
        mentions = [Mention(name) for name in relation.sources]
        self._fetch(mentions)
        others = (each for mention in mentions for each in self._reached_by(mention) if each.name != relation.name)
        return list(map(self._cover, others))

    def _names_any(self, sql: str | None, columns: Collection[str]) -> bool:
        return bool(sql and columns and not set(Names.of(sql, self._dialect).loose.values()).isdisjoint(columns))


def _read_by(code: Names) -> set[int]:
    """Stored SQL is the owner's own and has no tricks in it, so only the places of tables are looked at."""
    return table_places(code.tokens).intersection(code.possible_tables())

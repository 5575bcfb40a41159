"""Which of a statement's names are tables, by sqlglot.

sqlglot ends some strings and comments elsewhere than the engines do. So it is given a copy of the same length in which
they are blanked, and only positions are taken from its answer.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterator

import sqlglot
from sqlglot import exp

from dbloupe.engines import Protection
from dbloupe.guard.protection.names import Names
from dbloupe.guard.protection.parsed import Parsed, Reference, unresolved

# sqlglot backtracks, and on some nestings without end. It builds a few nodes for each token otherwise.
_NODES_PER_TOKEN, _LEAST_NODES = 20, 5000
_PLAIN_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_WRITE_MODIFIERS = frozenset({"IGNORE", "LOW_PRIORITY", "QUICK"})
_PLAIN_PARTS = frozenset({"this", "db", "catalog", "alias", "joins", "only", "pivots", "sample"})

logging.getLogger("sqlglot").setLevel(logging.ERROR)


def parse(names: Names, protection: Protection) -> Parsed:
    most_nodes = max(_LEAST_NODES, _NODES_PER_TOKEN * len(names.tokens))
    try:
        tree = sqlglot.parse_one(_blanked(names), read=protection.parser, max_nodes=most_nodes)
    # On text that it does not expect, sqlglot also fails with errors of Python's own.
    except Exception:
        raise unresolved("could not be parsed, because of a mistake in it or a form that is not known") from None
    if any(tree.find_all(exp.Command)):
        raise unresolved("holds a form that is not known")
    return _Reader(names, protection).read(tree)


def _blanked(names: Names) -> str:
    tokens, quote = names.tokens, names.dialect.name_quotes[0]
    text = ""
    for index, token in enumerate(tokens.all):
        size, shown, following = len(token.text), token.text, tokens[index + 1]
        if token.kind in {"string", "quoted_name"}:
            mark = "'" if token.kind == "string" else quote
            shown = mark + "0" * (size - 2) + mark
        elif token.kind in {"number", "placeholder"} or following.kind == "placeholder":
            shown = "0" * size
        elif token.kind == "word" and size == 1 and following.kind == "string" and token.end == following.start:
            shown = " "
        elif token.kind == "word" and not _PLAIN_WORD.fullmatch(shown):
            shown = "x" * size
        elif token.key == "TABLE" and tokens[index - 1].key not in {".", "AS"}:
            shown = "FROM "
        elif token.key in _WRITE_MODIFIERS and tokens[index - 1].key in {"UPDATE", "DELETE", *_WRITE_MODIFIERS}:
            shown = " " * size
        text += " " * (token.start - len(text)) + shown
    return text


class _Reader:
    def __init__(self, names: Names, protection: Protection) -> None:
        self._names, self._protection = names, protection
        self._index_at = {token.start: index for index, token in enumerate(names.tokens.all)}
        self._uses = Counter(names.loose.values())

    def read(self, tree: exp.Expr) -> Parsed:
        # From the top, since a long chain of ORs is as deep as it is long.
        outside_types = tree.walk(prune=lambda node: isinstance(node, exp.DataType))
        plain = (each for each in outside_types if isinstance(each, exp.Identifier))
        return Parsed(
            tuple(filter(None, map(self._reference, tree.find_all(exp.Table)))),
            frozenset(self._indexes(each.args["alias"].this for each in tree.find_all(exp.CTE))),
            frozenset(self._indexes(plain)),
            frozenset(map(self._star, tree.find_all(exp.Star))),
            self._outputs(tree),
        )

    def _index(self, node: exp.Expr | None) -> int | None:
        return self._index_at.get(node.meta.get("start", -1)) if isinstance(node, exp.Expr) else None

    def _star(self, star: exp.Star) -> int | None:
        index = self._index(star)
        return index if index is not None and self._names.tokens[index].key == "*" else None

    def _indexes(self, nodes: Iterator[exp.Expr]) -> Iterator[int]:
        return (index for index in map(self._index, nodes) if index is not None)

    def _reference(self, table: exp.Table) -> Reference | None:
        parts = list(self._indexes(iter(table.parts)))
        if not parts or len(parts) < len(table.parts) or table.arg_key == "indexed":
            return None
        alias = table.args.get("alias")
        is_inserted_into = isinstance(table.parent, exp.Schema | exp.Insert)
        return Reference(
            parts[0],
            parts[-1],
            self._index(alias and alias.this),
            self._definition(table, parts[0]) if len(parts) == 1 else None,
            needs_the_table=isinstance(table.parts[-1], exp.Func)
            # NOT INDEXED is held as False, so only None means that a part is absent.
            or any(value is not None and key not in _PLAIN_PARTS for key, value in table.args.items()),
            is_sampled=bool(table.args.get("sample")),
            is_used_whole=bool(alias and alias.columns) or self._is_used_whole(table),
            is_inserted_into=is_inserted_into,
            is_written=self._is_written(table),
            group_keys=tuple(self._group_keys(table)),
            stars=tuple(self._stars_over(table)),
        )

    def _is_written(self, table: exp.Table) -> bool:
        node: exp.Expr = table
        while isinstance(node.parent, exp.Join | exp.Table | exp.Subquery | exp.Schema):
            node = node.parent
        if isinstance(node.parent, exp.Delete) and node.arg_key == "using":
            # As in DELETE FROM u USING users u.
            first = self._index(node.parent.this.this)
            own = self._index((table.args.get("alias") or table).this)
            return first is not None and own is not None and self._are_same(first, own)
        return isinstance(node.parent, exp.Insert | exp.Update | exp.Delete) and node.arg_key in {"this", "tables"}

    def _group_keys(self, table: exp.Table) -> Iterator[tuple[int, int]]:
        query, own = table.parent_select, self._index((table.args.get("alias") or table).this)
        group = query.args.get("group") if query else None
        if not query or not group:
            return
        plain = (each.unnest() for each in group.expressions)
        for key in (part for each in plain for part in (each.expressions if isinstance(each, exp.Tuple) else [each])):
            column, last = key, self._index(key.this if isinstance(key, exp.Column) else key)
            written = "" if last is None else self._names.tokens[last].text
            if written.isdecimal() and 0 < int(written[:9]) <= len(query.expressions):
                column = query.expressions[int(written[:9]) - 1].unalias()
            if not isinstance(column, exp.Column) or last is None or (name := self._index(column.this)) is None:
                continue
            qualifier = self._index(column.args.get("table"))
            if qualifier is None or (own is not None and self._are_same(qualifier, own)):
                yield name, last

    def _stars_over(self, table: exp.Table) -> Iterator[int | None]:
        query, own = table.parent_select, self._index((table.args.get("alias") or table).this)
        is_alone = query and isinstance(table.parent, exp.From) and not query.args.get("joins")
        for output in query.expressions if query else ():
            if isinstance(output, exp.Star):
                yield self._repeated(output) if is_alone else None
            elif isinstance(output, exp.Column) and isinstance(output.this, exp.Star):
                qualifier = self._index(output.args.get("table"))
                if qualifier is not None and own is not None and self._are_same(qualifier, own):
                    yield self._repeated(output.this)

    def _is_used_whole(self, table: exp.Table) -> bool:
        node = table.parent
        # An alias on a join in parentheses stands for all the columns within.
        while isinstance(node, exp.Join | exp.From | exp.Table | exp.Subquery) and not node.args.get("pivots"):
            if isinstance(node, exp.Subquery) and node.alias:
                return True
            node = node.parent
        if isinstance(node, exp.Select):
            # Where SELECT may be left out, sqlglot supplies a * that is not in the text.
            return any(isinstance(each, exp.Star) and self._star(each) is None for each in node.expressions)
        return bool(table.args.get("pivots")) or not isinstance(node, exp.Update | exp.Delete | exp.Schema)

    def _definition(self, table: exp.Table, index: int) -> int | None:
        node: exp.Expr = table
        while node.parent:
            visible = node.parent.args.get("with_")
            queries = visible.expressions if visible and visible is not node else []
            if isinstance(node.parent, exp.With):
                sees_all = node.parent.recursive or self._protection.always_recursive
                queries = node.parent.expressions[: None if sees_all else node.index]
            for defined in self._indexes(each.args["alias"].this for each in queries):
                if self._are_same(defined, index):
                    return defined
            node = node.parent
        return None

    def _are_same(self, one: int, other: int) -> bool:
        ignores_case = self._names.dialect.lexicon.fold is str
        spellings = self._names.loose if ignores_case else self._names.stored
        return spellings.get(one) == spellings.get(other)

    def _outputs(self, tree: exp.Expr) -> tuple[int | None, ...]:
        """None at all where a result column may also decide which rows there are, or their order."""
        if not isinstance(tree, exp.Select) or tree.args.get("distinct"):
            return ()
        keys = [key for clause in ("group", "order") if tree.args.get(clause) for key in tree.args[clause].expressions]
        by_position = any(not key.find(exp.Column) for key in keys)
        if by_position or any(token.key == "ALL" for token in self._names.tokens.all):
            return ()
        return tuple(map(self._repeated, tree.expressions))

    def _repeated(self, output: exp.Expr) -> int | None:
        if isinstance(output, exp.Star):
            return None if any(output.args.values()) else self._star(output)
        column = output.unalias()
        if not isinstance(column, exp.Column) or (index := self._index(column.this)) is None:
            return None
        loose, alias = self._names.loose, self._index(output.args.get("alias"))
        # Some engines let a filter use a result column by its alias.
        if alias in loose and loose[alias] != loose.get(index) and self._uses[loose[alias]] > 1:
            return None
        return index

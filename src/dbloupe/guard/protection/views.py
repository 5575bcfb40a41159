"""A view over protected tables. A column that it only passes on stays protected; any other use closes the view."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dbloupe.engines import Protection
from dbloupe.guard.protection.cover import READS_WITHHELD, UNTRACED, Cover
from dbloupe.guard.protection.names import Names, meant_by
from dbloupe.guard.protection.parsed import Parsed, Reference
from dbloupe.guard.protection.uses import Use
from dbloupe.model.errors import LoupeError


def over_tables(view: Cover, query: Names, tables: Mapping[int, Sequence[Cover]], protection: Protection) -> Cover:
    """`tables` has all that each table's name in the query may mean."""
    from dbloupe.guard.protection.parsing import parse

    try:
        parsed = parse(query, protection)
    except LoupeError:
        return closed(view, UNTRACED, [cover for found in tables.values() for cover in found])
    references = {reference.last: reference for reference in parsed.references}
    for index, found in tables.items():
        if not (reference := references.get(index)):
            view = closed(view, UNTRACED, found)
        elif reference.defined_at is None:
            path, relations = query.path(reference.first, index), [cover.relation for cover in found]
            # Some engines look in the view's own schema first.
            meant = meant_by(path, relations) + meant_by([view.relation.name.schema or "", *path], relations)
            for table in [cover for cover in found if cover.relation in meant] or found:
                view = view if table.is_untouched else _over(view, table, query, parsed, reference)
    return view


def _over(view: Cover, table: Cover, query: Names, parsed: Parsed, reference: Reference) -> Cover:
    view = replace(view, beneath=(*view.beneath, table))
    if table.is_open:
        return view
    if table.is_absent or table.refusal:
        return closed(view, READS_WITHHELD, [table])
    use, outputs = Use(query, parsed, reference), parsed.outputs
    is_a_copy = len(parsed.references) == len(outputs) == 1 and query.tokens[outputs[0] or 0].key == "*"
    if is_a_copy and query.tokens.enclosing.get(reference.last) is None:
        spared, origins = outputs, table.column_names
    else:
        spared, origins = (), [query.loose.get(-1 if index is None else index, "") for index in outputs]
    named = set(use.named(table.protected))
    passes_on = bool(named or spared)
    if (
        use.is_whole(table.column_names, spared)
        or not named <= set(outputs)
        or (passes_on and len(origins) != len(view.column_names))
    ):
        return closed(view, READS_WITHHELD, [table])
    pairs = list(zip(view.column_names, origins, strict=True)) if passes_on else []
    if not spared:
        pairs = [pair for pair, index in zip(pairs, outputs, strict=False) if index in named]
    hidden = view.hidden | {name for name, origin in pairs if origin in table.hidden}
    masked = view.masked | {name for name, origin in pairs if origin in table.masked}
    return replace(view, hidden=hidden, masked=masked - hidden)


def closed(view: Cover, reason: str, tables: Sequence[Cover]) -> Cover:
    """It is still described, but without the columns that are named like hidden ones."""
    if all(table.is_open for table in tables):
        return replace(view, beneath=(*view.beneath, *tables))
    names = {name for table in tables for name in table.hidden}
    return replace(view, refusal=reason, hidden=view.hidden | names.intersection(view.column_names))

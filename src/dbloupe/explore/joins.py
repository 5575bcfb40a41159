"""A key as the condition that joins its two tables."""

from collections.abc import Sequence

from dbloupe.engines import Dialect


def join_condition(dialect: Dialect, left: str, columns: Sequence[str], right: str, targets: Sequence[str]) -> str:
    pairs = zip(map(dialect.spell, columns), map(dialect.spell, targets), strict=True)
    return " AND ".join(f"{left}.{column} = {right}.{target}" for column, target in pairs)

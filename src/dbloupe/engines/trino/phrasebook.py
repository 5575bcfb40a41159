"""Trino's own forms of what dialects say differently."""

from dbloupe.engines.phrasebook import Habit, Phrasebook

PHRASEBOOK = Phrasebook(
    {
        Habit.POSITION: "strpos(text, part)",
        Habit.JOINED_TEXT: "listagg(x, ', ') WITHIN GROUP (ORDER BY x)",
        Habit.MONTH: "date_trunc('month', d), or date_format(d, '%Y-%m')",
        Habit.ADD_DAYS: "d + INTERVAL '7' DAY, or date_add('day', 7, d)",
        Habit.DAYS_BETWEEN: "date_diff('day', earlier, later)",
    },
    accepts="FETCH TRY_CAST EXTRACT YEAR MONTH IF NOW STRPOS DATE_TRUNC",
    as_text="CAST({0} AS VARCHAR)",
    has_non_ascii="length(to_utf8({0})) <> length({0})",
)

"""CamusDB's own forms of what dialects say differently."""

from dbloupe.engines.phrasebook import Habit, Phrasebook

PHRASEBOOK = Phrasebook(
    {
        Habit.NAME_QUOTES: "`name`",
        Habit.NOW: "now()",
        Habit.ANY_CASE: "x ILIKE pattern",
        Habit.MONTH: "date_trunc('month', d), or to_char(d, 'YYYY-MM')",
        Habit.DAYS_BETWEEN: "date_diff(earlier, later, 'day')",
    },
    accepts="` ILIKE",
    as_text="CAST({0} AS STRING)",
)

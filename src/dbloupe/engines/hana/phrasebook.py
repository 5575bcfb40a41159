"""HANA's own forms of what dialects say differently."""

from dbloupe.engines.phrasebook import Habit, Phrasebook

PHRASEBOOK = Phrasebook(
    {
        Habit.POSITION: "LOCATE(text, part)",
        Habit.JOINED_TEXT: "STRING_AGG(x, ', ')",
        Habit.MONTH: "TO_VARCHAR(d, 'YYYY-MM')",
        Habit.YEAR: "YEAR(d)",
        Habit.ADD_DAYS: "ADD_DAYS(d, 7)",
        Habit.DAYS_BETWEEN: "DAYS_BETWEEN(earlier, later)",
    },
    accepts="TOP EXTRACT YEAR MONTH ADD_DAYS",
)

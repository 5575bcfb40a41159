"""SQLite's own forms of what dialects say differently."""

from dbloupe.engines.phrasebook import Habit, Phrasebook

PHRASEBOOK = Phrasebook(
    {
        Habit.NOW: "datetime('now') or date('now')",
        Habit.POSITION: "instr(text, part)",
        Habit.JOINED_TEXT: "group_concat(x, ', ')",
        Habit.ANY_CASE: "x LIKE pattern, which ignores ASCII case",
        Habit.MONTH: "strftime('%Y-%m', d)",
        Habit.YEAR: "strftime('%Y', d)",
        Habit.ADD_DAYS: "date(d, '+7 days')",
        Habit.DAYS_BETWEEN: "julianday(later) - julianday(earlier)",
    },
    accepts="` [",
    has_non_ascii="length(CAST({0} AS BLOB)) <> length({0})",
)

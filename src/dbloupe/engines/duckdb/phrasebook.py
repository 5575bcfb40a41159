"""DuckDB's own forms of what dialects say differently."""

from dbloupe.engines.phrasebook import Habit, Phrasebook

PHRASEBOOK = Phrasebook(
    {
        Habit.POSITION: "strpos(text, part)",
        Habit.JOINED_TEXT: "string_agg(x, ', ')",
        Habit.ANY_CASE: "x ILIKE pattern",
        Habit.MONTH: "date_trunc('month', d), or strftime(d, '%Y-%m')",
        Habit.ADD_DAYS: "d + INTERVAL 7 DAY",
        Habit.DAYS_BETWEEN: "date_diff('day', earlier, later)",
    },
    accepts="FETCH ILIKE :: TRY_CAST [ EXTRACT DATE_PART DATEPART YEAR MONTH DATE_ADD INTERVAL",
    as_text="CAST({0} AS VARCHAR)",
    has_non_ascii="strlen({0}) <> length({0})",
    sample="TABLESAMPLE {0} PERCENT (bernoulli, 1)",
)

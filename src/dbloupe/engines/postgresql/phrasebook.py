"""PostgreSQL's own forms of what dialects say differently."""

from dbloupe.engines.phrasebook import Habit, Phrasebook

PHRASEBOOK = Phrasebook(
    {
        Habit.POSITION: "strpos(text, part)",
        Habit.JOINED_TEXT: "string_agg(x::text, ', ')",
        Habit.ANY_CASE: "x ILIKE pattern",
        Habit.MONTH: "date_trunc('month', d), or to_char(d, 'YYYY-MM')",
        Habit.ADD_DAYS: "d + INTERVAL '7 days'",
        Habit.DAYS_BETWEEN: "later::date - earlier::date",
    },
    accepts="FETCH ILIKE :: EXTRACT DATE_PART INTERVAL",
    as_text="CAST({0} AS text)",
    has_non_ascii="octet_length({0}) <> length({0})",
    sample="TABLESAMPLE SYSTEM ({0}) REPEATABLE (1)",
)

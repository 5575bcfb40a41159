"""MySQL's and MariaDB's own forms of what dialects say differently."""

from dbloupe.engines.phrasebook import Habit, Phrasebook

PHRASEBOOK = Phrasebook(
    {
        Habit.NAME_QUOTES: "`name`",
        Habit.LENGTH: "CHAR_LENGTH(text)",
        Habit.POSITION: "INSTR(text, part)",
        Habit.JOINED_TEXT: "GROUP_CONCAT(x SEPARATOR ', ')",
        Habit.CAST: "CAST(x AS SIGNED), or AS CHAR, DECIMAL or DATE",
        Habit.MONTH: "DATE_FORMAT(d, '%Y-%m')",
        Habit.ADD_DAYS: "d + INTERVAL 7 DAY",
        Habit.DAYS_BETWEEN: "DATEDIFF(later, earlier)",
    },
    accepts="` CONVERT EXTRACT YEAR MONTH DATE_ADD DATE_SUB INTERVAL",
    as_text="CONVERT({0} USING utf8mb4)",
    has_non_ascii="LENGTH({0}) <> CHAR_LENGTH({0})",
)

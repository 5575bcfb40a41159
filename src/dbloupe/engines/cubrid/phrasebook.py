"""CUBRID's own forms of what dialects say differently."""

from dbloupe.engines.phrasebook import Habit, Phrasebook

PHRASEBOOK = Phrasebook(
    {
        Habit.NAME_QUOTES: "[name]",
        Habit.LENGTH: "CHAR_LENGTH(text)",
        Habit.POSITION: "INSTR(text, part)",
        Habit.JOINED_TEXT: "GROUP_CONCAT(x SEPARATOR ', ')",
        Habit.MONTH: "DATE_FORMAT(d, '%Y-%m')",
        Habit.ADD_DAYS: "DATE_ADD(d, INTERVAL 7 DAY)",
        Habit.DAYS_BETWEEN: "DATEDIFF(later, earlier)",
    },
    accepts="` [ ROWNUM EXTRACT YEAR MONTH DATE_ADD DATE_SUB INTERVAL",
    as_text="CAST({0} AS VARCHAR)",
    has_non_ascii="OCTET_LENGTH({0}) <> CHAR_LENGTH({0})",
)

"""How one dialect says the things that dialects say differently."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum


class Habit(Enum):
    """Something that a writer may spell as in another dialect. The value matches its spellings, in upper case."""

    NULL_DEFAULT = r"(IFNULL|NVL|ISNULL) \("
    CHOICE = r"(IIF|IF|DECODE) \("
    ROW_LIMIT = r"(TOP) [0-9(]|(FETCH) (?:FIRST|NEXT)|(ROWNUM)"
    NAME_QUOTES = r"(`)|(?:SELECT|FROM|JOIN|BY|WHERE|AND|,|\.) (\[)"
    NOW = r"(GETDATE|GETUTCDATE|SYSDATE|NOW|CURDATE|TODAY)\b"
    LENGTH = r"(LEN|CHAR_LENGTH) \("
    POSITION = r"(CHARINDEX|INSTR|STRPOS|LOCATE) \("
    JOINED_TEXT = r"(GROUP_CONCAT|STRING_AGG|LISTAGG) \("
    ANY_CASE = r"(ILIKE)"
    CAST = r"(::|: :)|(CONVERT|TRY_CAST) \("
    MONTH = r"(DATE_TRUNC|DATE_FORMAT|STRFTIME|TO_CHAR|TRUNC) \("
    YEAR = r"(YEAR|MONTH|DATEPART|DATE_PART|EXTRACT) \("
    ADD_DAYS = r"(DATEADD|DATE_ADD|DATE_SUB|ADD_DAYS) \(|(INTERVAL)"
    DAYS_BETWEEN = r"(DATEDIFF|DATE_DIFF|DAYS_BETWEEN|JULIANDAY|TIMESTAMPDIFF) \("


STANDARD_FORMS = {
    Habit.NULL_DEFAULT: "COALESCE(x, default)",
    Habit.CHOICE: "CASE WHEN c THEN a ELSE b END",
    Habit.ROW_LIMIT: "LIMIT n, at the end",
    Habit.NAME_QUOTES: '"name"',
    Habit.NOW: "CURRENT_TIMESTAMP or CURRENT_DATE",
    Habit.LENGTH: "length(text)",
    Habit.ANY_CASE: "lower(x) LIKE lower(pattern)",
    Habit.CAST: "CAST(x AS type)",
    Habit.YEAR: "EXTRACT(YEAR FROM d)",
}


@dataclass(frozen=True)
class Phrasebook:
    """Each template takes a column's name, except where it says otherwise."""

    # Where this dialect differs from `STANDARD_FORMS`, or goes beyond them.
    forms: Mapping[Habit, str] = field(default_factory=dict)
    # The spellings of habits that it also accepts, so that no syntax error is blamed on them.
    accepts: str = ""
    # An enum or a UUID as text that LIKE accepts.
    as_text: str = "{0}"
    # A cheap test for a character beyond ASCII. Without one, a search by value fetches more candidates.
    has_non_ascii: str | None = None
    # What follows a table's name to read a repeatable share of it. It takes the percentage.
    sample: str | None = None

    def form_of(self, habit: Habit) -> str | None:
        return self.forms.get(habit) or STANDARD_FORMS.get(habit)

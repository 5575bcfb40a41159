"""Where in a statement a table's name may stand, going by its tokens alone. In doubt, it may."""

from dbloupe.engines import words
from dbloupe.guard.tokens import Tokens

_OPEN_A_LIST = words("FROM JOIN STRAIGHT_JOIN UPDATE USING")
_BEFORE_ONE = words("INSERT INTO TABLE IN SUMMARIZE DESCRIBE PIVOT UNPIVOT PIVOT_WIDER PIVOT_LONGER")
_LEADERS = _OPEN_A_LIST | _BEFORE_ONE
MODIFIERS = words("ONLY LATERAL IGNORE LOW_PRIORITY HIGH_PRIORITY DELAYED QUICK OJ OR ABORT FAIL REPLACE ROLLBACK")
_TAKE_A_FROM = words("EXTRACT SUBSTRING TRIM OVERLAY POSITION")


def table_places(tokens: Tokens) -> set[int]:
    """The index of each token that may be such a name, or any part of it with its schema."""
    places: set[int] = set()
    # By the opening bracket of each level: the word that began its list of tables, while that lasts.
    opened_by: dict[int | None, str] = {}
    expects = False
    for index, token in enumerate(tokens.all):
        level, key = tokens.enclosing.get(index), "" if tokens[index - 1].key == "." else token.key
        if expects or (index - 1 in places and "." in {token.key, tokens[index - 1].key}):
            places.add(index)
        if key and _closes_a_list(tokens, index, opened_by.get(level)):
            opened_by.pop(level, None)
        if key in _LEADERS:
            expects = _leads_to_a_table(tokens, index)
            if expects and key in _OPEN_A_LIST:
                opened_by.setdefault(level, key)
        elif key in {"(", "{"}:
            opened_by |= {index: key} if expects else {}
        elif key in {",", ":"}:
            expects = level in opened_by and tokens[index + 1].kind != "placeholder"
        else:
            expects = expects and key in MODIFIERS
    return places


def begins_a_query(tokens: Tokens, bracket: int) -> bool:
    return tokens[bracket + 1].key in {"SELECT", "WITH", "FROM"}


def _closes_a_list(tokens: Tokens, index: int, opened_by: str | None) -> bool:
    """Several of these words are also names, or stand inside a list, as in WITH ORDINALITY."""
    match tokens[index].key:
        case "GROUP" | "ORDER":
            # After FOR, it is part of an index hint.
            return tokens[index + 1].key == "BY" and tokens[index - 1].key != "FOR"
        case "WITH" | "VALUES":
            return tokens[index - 1].key == "("
        case "WINDOW":
            return tokens.keys(index + 2, 2) == "AS ("
        case "SET":
            return opened_by == "UPDATE"
        case "UPDATE":
            return tokens[index - 1].key in {"DO", "KEY"}
        case key:
            return key in {"SELECT", "WHERE", "HAVING", "LIMIT"}


def _leads_to_a_table(tokens: Tokens, index: int) -> bool:
    key, before, level = tokens[index].key, tokens[index - 1].key, tokens.enclosing.get(index)
    if key in {"IN", "USING", "INSERT"} and tokens[index + 1].key == "(":
        return False
    if key == "UPDATE":
        return before not in {"DO", "KEY", "FOR"}
    compares = before == "DISTINCT" and tokens[index - 2].key in {"IS", "NOT"}
    is_argument = level is not None and tokens[level - 1].key in _TAKE_A_FROM and not begins_a_query(tokens, level)
    return not compares and not is_argument

"""Ways to the catalogue or to a table that do not name it."""

import re

from dbloupe.guard.protection.cover import LOOKS_AROUND, USE_THE_TOOLS
from dbloupe.guard.protection.covers import Covers
from dbloupe.guard.protection.names import Names
from dbloupe.guard.refusal import refusal


def check_command(names: Names, covers: Covers) -> None:
    """For a statement that is no query, such as SHOW or PRAGMA."""
    if (opening := names.tokens[0].key) not in covers.protection.harmless_commands:
        raise refusal(opening, LOOKS_AROUND, USE_THE_TOOLS)


def check_doors(names: Names, covers: Covers) -> None:
    if found := re.search(rf"(?<!\S)(?:{covers.protection.closed_phrases})(?!\S)", _phrases(names)):
        raise refusal(found[0].replace('"', ""), LOOKS_AROUND, USE_THE_TOOLS)
    if closed := covers.closed_function(names):
        raise refusal(*closed, "Query the tables themselves.")


def _phrases(names: Names) -> str:
    """The statement in the form that `Protection.closed_phrases` is matched against."""
    tokens = names.tokens
    sorting: set[int | None] = set()
    keys = []
    for index, token in enumerate(tokens.all):
        is_label = tokens[index - 1].key in {".", "AS"} and tokens[index - 2].key != "."
        key = token.key if token.key and not (is_label and token.is_name) else '"' + names.loose.get(index, "").upper()
        if key == "BY" and tokens[index - 1].key == "ORDER":
            sorting.add(tokens.enclosing.get(index))
        if key != "DESC" or tokens.enclosing.get(index) not in sorting:
            keys.append("".join(key.split()))
    return " ".join(keys)

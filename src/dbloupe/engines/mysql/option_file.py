"""The client's part of a MySQL option file, such as ~/.my.cnf."""

import re
from pathlib import Path

from dbloupe.config.text_file import read_text
from dbloupe.model.errors import SettingsError

_GROUPS = frozenset({"client", "client-server", "client-mariadb", "mysql"})
_DEEPEST_INCLUDE = 10
_GROUP = re.compile(r"\[([^\]]*)\]")
_INCLUDE = re.compile(r"!include(dir)?\s+(.+)")
# A # begins a comment, except between quotes.
_OPTION = re.compile(r"""(?:loose[-_])?([\w-]+)\s*(?:=\s*(?:(["'])((?:\\.|[^\\])*?)\2|([^#]*?)))?\s*(?:#.*)?""")
_ESCAPES = {"b": "\b", "t": "\t", "n": "\n", "r": "\r", "s": " ", "\\": "\\", '"': '"', "'": "'"}


def read_option_file(file: Path, depth: int = 0) -> dict[str, str | None]:
    """An option with no value is None. PyMySQL's own reader knows neither comments after a value nor !include."""
    if depth > _DEEPEST_INCLUDE:
        raise SettingsError(f"{file}: !include goes more than {_DEEPEST_INCLUDE} files deep")
    options: dict[str, str | None] = {}
    group = ""
    for number, line in enumerate(map(str.strip, read_text(file).split("\n")), 1):
        if heading := _GROUP.match(line):
            group = heading[1].strip().lower()
        elif include := _INCLUDE.fullmatch(line):
            path = file.parent / include[2]
            for included in sorted(path.glob("*.cnf")) if include[1] else [path]:
                options |= read_option_file(included, depth + 1)
        elif group in _GROUPS and line and not line.startswith(("#", ";")):
            if not (option := _OPTION.fullmatch(line)):
                raise SettingsError(f"{file}, line {number}: an option must read name=value")
            value = option[3] if option[2] else option[4]
            options[option[1]] = value and re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), value)
    return options

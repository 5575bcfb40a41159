"""Changing a TOML text, so that its layout and comments stay as they were typed."""

import tomllib
from collections.abc import MutableMapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError


class Toml:
    def read(self, text: str) -> dict[str, Any]:
        return tomllib.loads(text)

    def merged(self, text: str, wanted: dict[str, Any]) -> str:
        # The library ends each new line with LF.
        newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        try:
            document = tomlkit.parse(text.replace(newline, "\n"))
            _lay_over(document, wanted)
        except TOMLKitError:
            raise ValueError("its tables are laid out in a way that cannot be kept") from None
        return document.as_string().replace("\n", newline)


def _lay_over(table: MutableMapping[str, Any], wanted: dict[str, Any]) -> None:
    for key, value in wanted.items():
        if isinstance(value, dict) and isinstance(table.get(key), MutableMapping):
            _lay_over(table[key], value)
        elif table.get(key) != value:
            table[key] = value

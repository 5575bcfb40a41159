"""The folders in which a call may name a database file."""

import os
from collections.abc import Iterable
from pathlib import Path

from dbloupe.model.errors import SettingsError


def real_path(text: str) -> Path:
    """With `~` expanded and every link resolved, whether or not the file exists."""
    return Path(os.path.realpath(os.path.expanduser(text)))


class Folders:
    def __init__(self, named: Iterable[str], implied: Iterable[Path]) -> None:
        """The owner has `named` some. The root is never `implied`: clients often start a server there."""
        self._folders = list(map(real_path, named))
        for folder in self._folders:
            if not folder.is_dir():
                raise SettingsError(f"--allow-dir: there is no folder {folder}")
        self._folders += [folder for folder in implied if folder != folder.parent]

    def hold(self, file: Path) -> bool:
        """`file` comes from `real_path`."""
        return any(map(file.is_relative_to, self._folders))

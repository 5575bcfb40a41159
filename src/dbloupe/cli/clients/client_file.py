"""Putting a server's entry into a client's own file, with nothing else in it lost."""

import codecs
import itertools
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from dbloupe.cli.clients.known import Client
from dbloupe.config.whole_file import replace_file
from dbloupe.model.errors import SettingsError

_BY_HAND = "Mend it, or run this without --write and paste the entry yourself"
_REMOTE_KEYS = {"url", "httpUrl"}


class Change:
    """Making it reads the file and works out the new content, but writes nothing."""

    def __init__(self, client: Client, name: str, entry: dict[str, Any]) -> None:
        self.file = client.file()
        # Through a symbolic link, which dotfile managers leave in a file's place, rather than over it.
        self._target = Path(os.path.realpath(self.file))
        self._old = self._content()
        old = self._old or b""
        try:
            text = _with_entry(old.decode("utf-8-sig"), client, name, entry)
        except (ValueError, RecursionError) as error:
            reason = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
            raise SettingsError(f"{self.file} was left as it is: {reason}. {_BY_HAND}") from None
        self._new = text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8")
        if self.is_needed and self._old is not None and not os.access(self._target, os.W_OK):
            raise SettingsError(f"{self.file} is read-only, and was left as it is. {_BY_HAND}")

    @property
    def is_needed(self) -> bool:
        return self._new != self._old

    def write(self) -> Path | None:
        """Returns the backup, if there was a file to back up."""
        # A client that runs may rewrite its file at any time.
        if self._content() != self._old:
            raise SettingsError(f"another program has just changed {self.file}, so it was left as it is. Try again")
        try:
            if self._old is None:
                self._target.parent.mkdir(parents=True, exist_ok=True)
                replace_file(self._target, self._new)
                return None
            status, backup = self._target.stat(), self._backed_up(self._old)
            replace_file(self._target, self._new)
            if sys.platform != "win32":
                with suppress(PermissionError):
                    os.chown(self._target, status.st_uid, status.st_gid)
            self._target.chmod(stat.S_IMODE(status.st_mode))
        except OSError as error:
            raise SettingsError(f"cannot write {self.file}: {error.strerror}") from None
        return backup

    def _content(self) -> bytes | None:
        try:
            return self._target.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise SettingsError(f"cannot read {self.file}: {error.strerror}") from None

    def _backed_up(self, content: bytes) -> Path:
        """Private, and beside a link rather than in the repository that it leads to: it may hold others' secrets."""
        names = (self.file.with_name(f"{self.file.name}.{number}.bak") for number in itertools.count(1))
        backup = next(itertools.filterfalse(os.path.lexists, names))
        backup.touch(0o600, exist_ok=False)
        replace_file(backup, content)
        return backup


def _with_entry(text: str, client: Client, name: str, entry: dict[str, Any]) -> str:
    document = client.syntax.read(text)
    old = _table(_table(document, client.servers_key), name)
    if _REMOTE_KEYS & old.keys():
        raise SettingsError(f"{client.title} already has a remote server named {name}. Choose another with --name")
    wanted = {client.servers_key: {name: _with_owners_variables(entry, old, client.variables_key)}}
    merged = client.syntax.merged(text, wanted)
    with suppress(ValueError):
        if client.syntax.read(merged) == _laid_over(document, wanted):
            return merged
    raise ValueError("it is laid out in a way that cannot be kept")


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(table := parent.get(key, {}), dict):
        raise ValueError(f"{key} is not a table of names and values")
    return table


def _with_owners_variables(entry: dict[str, Any], old: dict[str, Any], variables_key: str) -> dict[str, Any]:
    """What the owner has given a variable stays: it may be the password, or a prompt for it."""
    entry = dict(entry)
    if "env" in entry:
        entry["env"] = entry["env"] | _table(old, "env")
    if variables_key in entry and isinstance(listed := old.get(variables_key), list):
        entry[variables_key] = listed + [name for name in entry[variables_key] if name not in listed]
    return entry


def _laid_over(old: object, new: object) -> object:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _laid_over(old.get(key), value) for key, value in new.items()}
    return new

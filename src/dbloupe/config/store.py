"""The saved connections: one JSON file in the user's configuration folder, which holds no secret."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from dbloupe.config.keys import Keys, read_keys, read_value
from dbloupe.config.limits import Limits
from dbloupe.config.settings import (
    ConnectionOptions,
    ConnectionSettings,
    connection_settings,
    find_name,
    keyring_account,
)
from dbloupe.config.text_file import LARGEST_BYTES, read_text
from dbloupe.config.whole_file import replace_file
from dbloupe.model.errors import SettingsError

_VERSION = 1
_SECONDS_FOR_LOCK = 30
_Object = Annotated[dict[str, Any], msgspec.Meta(description="an object")]


class SavedConnection(ConnectionOptions, frozen=True, kw_only=True):
    url: str
    # Where the URL's relative paths start: the working folder at the time of saving.
    folder: str = ""
    keyring: bool = False
    # Made by the save_connection tool, and so not the owner's own choice.
    by_tool: bool = False

    def settings(self, name: str) -> ConnectionSettings:
        settings = connection_settings(name, self.url, self, Limits(), store_file().parent / self.folder)
        account = settings.keyring_account and self.keyring_account(name)
        return replace(settings, keyring_account=account, in_keyring=self.keyring, own_password_only=self.by_tool)

    def keyring_account(self, name: str) -> str:
        """A tool's entry shares no password with another, so it can neither use the owner's nor overwrite it."""
        return keyring_account(self.url, self) + f" as {name.lower()}" * self.by_tool


class _Document(Keys, frozen=True):
    version: Annotated[int, msgspec.Meta(ge=1, description="a whole number from 1")]
    active: Annotated[str | None, msgspec.Meta(description="a connection's name, or null")]
    connections: _Object


@dataclass(slots=True)
class Store:
    active: str | None = None
    connections: dict[str, SavedConnection] = field(default_factory=dict)

    def settings(self, name: str) -> ConnectionSettings:
        """An entry is checked only when it is used, so that a bad one can still be listed and removed."""
        try:
            return self.connections[name].settings(name)
        except SettingsError as error:
            raise SettingsError(f"{store_file()}, connection {name}: {error}") from None


def store_file() -> Path:
    if not (folder := os.environ.get("DBLOUPE_CONFIG_DIR")):
        from platformdirs import user_config_dir

        folder = user_config_dir("dbloupe", appauthor=False)
    return Path(folder).expanduser().absolute() / "connections.json"


def read_store() -> Store:
    """Takes no lock and creates nothing: the file is only ever replaced whole."""
    file = store_file()
    if not os.path.lexists(file):
        return Store()
    text = read_text(file)
    try:
        document = read_value(json.loads(text, object_pairs_hook=_each_key_once), _Object, ("the top level",))
        version = document.get("version")
        if not isinstance(version, int) or version <= _VERSION:
            return _read_document(document)
    except (ValueError, RecursionError, SettingsError) as error:
        raise SettingsError(f"{file} is damaged, and was left as it is. Mend it or move it away: {error}") from None
    raise SettingsError(f"{file} has format version {version}, and this dbloupe reads {_VERSION}. Upgrade dbloupe")


@contextmanager
def changing_store() -> Iterator[Store]:
    """One process at a time. The store is written if the block ends well."""
    from filelock import FileLock, Timeout

    # Through a symbolic link, which dotfile managers leave in a file's place, rather than over it.
    file = Path(os.path.realpath(store_file()))
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock"), timeout=_SECONDS_FOR_LOCK, mode=0o600):
            store = read_store()
            yield store
            document = msgspec.json.encode(_Document(_VERSION, store.active, store.connections))
            _replace(file, msgspec.json.format(document) + b"\n")
    except Timeout:
        raise SettingsError(f"another process has been changing {file} for {_SECONDS_FOR_LOCK} s. Try again") from None
    except OSError as error:
        raise SettingsError(f"cannot write {file}: {error.strerror}") from None
    except UnicodeEncodeError:
        raise SettingsError("only UTF-8 text can be saved, and a value or the working folder's name is not") from None


def _read_document(table: dict[str, Any]) -> Store:
    document = read_keys(table, _Document, ())
    store = Store()
    for name, entry in document.connections.items():
        path = ("connections", name)
        store.connections[name] = read_keys(read_value(entry, _Object, path), SavedConnection, path)
    if document.active is not None:
        store.active = find_name(document.active, store.connections)
    return store


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two entries with one name, the first would be lost at the next save."""
    if len({key.lower() for key, _ in pairs}) < len(pairs):
        raise SettingsError("a name stands twice in one object")
    return dict(pairs)


def _replace(file: Path, content: bytes) -> None:
    if len(content) > LARGEST_BYTES:
        raise SettingsError(f"{file} would grow past {LARGEST_BYTES:,} bytes, so nothing was saved")
    replace_file(file, content)

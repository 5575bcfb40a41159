"""dbterm's own files. Reading them never changes them."""

import hashlib
import os
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from dbloupe.config.redaction import keep_secret
from dbloupe.config.text_file import read_text
from dbloupe.config.whole_file import replace_file
from dbloupe.model.errors import SettingsError

T = TypeVar("T")

_NO_RECOVERY = (
    "dbloupe does not restore dbterm's recovery copies. Start dbterm once, which does, "
    "or keep connections with `dbloupe connections add`"
)


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """A profile in connections.json, where secrets are plain text."""

    id: str = ""
    name: str = ""
    type: str = ""
    host: str = ""
    port: str = ""
    user: str = ""
    password: str = ""
    database: str = ""
    read_only: bool = False
    file_path: str = ""
    ssl_mode: str = ""
    account_id: str = ""
    database_id: str = ""
    auth_token: str = ""
    last_used: str = ""
    active: bool = False

    def __repr__(self) -> str:
        return f"Entry({self.id})"


class Access(msgspec.Struct, frozen=True):
    connection_scope: Any = None
    allow_profile_writes: bool | None = None


class _Settings(msgspec.Struct):
    agent_access: Access | None = None


class Store:
    def __init__(self) -> None:
        self.folder = _config_folder()
        self._file = self.folder / "connections.json"

    def access(self) -> Access:
        return _decoded(self.folder / "settings.json", _Settings, _Settings()).agent_access or Access()

    def entries(self) -> list[Entry]:
        return [entry for entry, _ in self._read()]

    def save(self, changed: Entry) -> None:
        """In place of the entry with its id, or else at the end. Fields that only dbterm knows are kept."""
        known, stored = set(Entry.__struct_fields__), {entry.id: raw | {"id": entry.id} for entry, raw in self._read()}
        foreign = {key: value for key, value in stored.get(changed.id, {}).items() if key not in known}
        stored[changed.id] = msgspec.to_builtins(changed) | {"active": changed.active} | foreign
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(
                self._file.resolve(), msgspec.json.format(msgspec.json.encode([*stored.values()]), indent=2) + b"\n"
            )
        except OSError as error:
            raise SettingsError(f"cannot write {self._file}: {error.strerror}") from None

    def _read(self) -> Sequence[tuple[Entry, dict[str, Any]]]:
        if not self._file.exists() and self._file.with_suffix(".json.bak").exists():
            raise SettingsError(f"{self._file} is missing. {_NO_RECOVERY}")
        try:
            stored = _decoded(self._file, list[dict[str, Any]] | None, None) or []
            entries = [_entry(raw, place) for place, raw in enumerate(stored)]
        except (SettingsError, msgspec.ValidationError) as error:
            raise SettingsError(f"dbterm's connections cannot be read: {error}. {_NO_RECOVERY}") from None
        if len({entry.id for entry in entries}) < len(entries):
            raise SettingsError(f"{self._file} has two connections with one id")
        return list(zip(entries, stored, strict=True))


def _entry(raw: dict[str, Any], place: int) -> Entry:
    entry = msgspec.convert({key: value for key, value in raw.items() if value is not None}, Entry)
    keep_secret(entry.password)
    keep_secret(entry.auth_token)
    # The same on every reading, since only a save may write it down.
    digest = hashlib.sha256(ascii((place, entry.name, entry.type)).encode()).digest()
    return msgspec.structs.replace(entry, id=entry.id.strip() or str(uuid.UUID(bytes=digest[:16], version=4)))


def _decoded(file: Path, shape: Any, missing: T) -> Any | T:
    try:
        return msgspec.json.decode(read_text(file), type=shape) if file.exists() else missing
    except (msgspec.DecodeError, RecursionError) as error:
        raise SettingsError(f"{file}: {error}") from None


def _config_folder() -> Path:
    if chosen := os.environ.get("DBTERM_CONFIG_DIR", "").strip():
        return Path(chosen).absolute()
    older = Path.home() / ".config" / "dbterm"
    bases = {"darwin": Path.home() / "Library" / "Application Support", "win32": os.environ.get("APPDATA")}
    usual = Path(bases.get(sys.platform, os.environ.get("XDG_CONFIG_HOME")) or older.parent, "dbterm")
    return older if older.exists() and not usual.exists() else usual

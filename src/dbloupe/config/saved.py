"""Adding, choosing and removing saved connections, with their passwords in the system keyring."""

from msgspec.structs import replace

from dbloupe.config import system_keyring
from dbloupe.config.settings import ConnectionSettings, find_name, keyring_account
from dbloupe.config.store import SavedConnection, Store, changing_store
from dbloupe.model.errors import SettingsError


def check_new_connection(name: str, entry: SavedConnection, store: Store) -> ConnectionSettings:
    settings = entry.settings(name)
    if settings.url.holds_secret:
        raise SettingsError(
            "a saved URL may hold no password or token. "
            "Leave it out, and use --ask-password, --password-stdin, --password-env or --password-command"
        )
    if name.lower() in map(str.lower, store.connections):
        raise SettingsError(f"a connection named {name!r} is already saved. Remove it first, or choose another name")
    return settings


def add_connection(name: str, entry: SavedConnection, password: str | None) -> Store:
    """Only the very first becomes active, so that adding one never changes what a server exposes."""
    with changing_store() as store:
        check_new_connection(name, entry, store)
        if password:
            other = _sharing_password(entry, store)
            if other and system_keyring.read_password(_account(entry)) not in {None, password}:
                raise SettingsError(f"{other} is saved with the same URL and another password. Remove it first")
            system_keyring.save_password(_account(entry), password)
        if not store.connections:
            store.active = name
        store.connections[name] = replace(entry, keyring=bool(password))
    return store


def use_connection(name: str) -> str:
    with changing_store() as store:
        store.active = found = find_name(name, store.connections)
    return found


def remove_connection(name: str) -> Store:
    """Raises `KeyringError` if the connection is gone but its password could not be deleted."""
    with changing_store() as store:
        name = find_name(name, store.connections)
        entry = store.connections.pop(name)
        if store.active == name:
            store.active = None
    if entry.keyring and not _sharing_password(entry, store):
        system_keyring.delete_password(_account(entry))
    return store


def _sharing_password(entry: SavedConnection, store: Store) -> str | None:
    """The name of a saved connection whose password has the same place in the keyring."""
    in_keyring = (name for name, other in store.connections.items() if other.keyring)
    return next((name for name in in_keyring if _account(store.connections[name]) == _account(entry)), None)


def _account(entry: SavedConnection) -> str:
    return keyring_account(entry.url, entry)

"""Adding, choosing and removing saved connections, with their passwords in the system keyring."""

from msgspec.structs import replace

from dbloupe.config import system_keyring
from dbloupe.config.settings import ConnectionSettings, find_name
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
            other = _sharing_password(name, entry, store)
            if other and system_keyring.read_password(entry.keyring_account(name)) not in {None, password}:
                raise SettingsError(f"{other} is saved with the same URL and another password. Remove it first")
            system_keyring.save_password(entry.keyring_account(name), password)
        if not store.connections:
            store.active = name
        store.connections[name] = replace(entry, keyring=bool(password))
    return store


def save_for_a_tool(name: str, entry: SavedConnection, password: str | None) -> SavedConnection:
    """It never becomes the active one, and it replaces only what a tool saved and the owner has not taken up."""
    with changing_store() as store:
        stored_name = next((each for each in store.connections if each.lower() == name.lower()), name)
        if old := store.connections.pop(stored_name, None):
            as_a_tool_left_it = SavedConnection(
                url=old.url, description=old.description, folder=old.folder, keyring=old.keyring, by_tool=True
            )
            if old != as_a_tool_left_it or store.active == stored_name:
                raise SettingsError(f"{stored_name} is the owner's, and only the owner can change it")
        account = entry.keyring_account(name)
        keeps_password = bool(old and old.keyring and old.keyring_account(name) == account)
        if password:
            system_keyring.save_password(account, password)
        store.connections[name] = saved = replace(entry, keyring=bool(password) or keeps_password)
    if old and old.keyring and not keeps_password:
        system_keyring.delete_password(old.keyring_account(name))
    return saved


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
    if entry.keyring and not _sharing_password(name, entry, store):
        system_keyring.delete_password(entry.keyring_account(name))
    return store


def _sharing_password(name: str, entry: SavedConnection, store: Store) -> str | None:
    """The name of a saved connection whose password has the same place in the keyring."""
    accounts = {own: other.keyring_account(own) for own, other in store.connections.items() if other.keyring}
    return next((own for own, account in accounts.items() if account == entry.keyring_account(name)), None)

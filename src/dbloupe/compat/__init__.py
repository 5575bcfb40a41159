"""Drop-in profiles: the names and shapes of five other servers, on the same gate as the native tools."""

from importlib import import_module

from dbloupe.compat.profile import Profile

_CLASSES = {"cubrid": "Cubrid", "camusdb": "CamusDB", "sqlite": "SQLite", "hana": "Hana", "dbterm": "Dbterm"}
PROFILES = tuple(_CLASSES)


def profile_class(name: str) -> type[Profile]:
    found: type[Profile] = getattr(import_module(f"dbloupe.compat.{name}.profile"), _CLASSES[name])
    return found

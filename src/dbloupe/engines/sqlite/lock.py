"""SQLite's own lock. A read-only open alone still lets ATTACH and VACUUM INTO create files."""

import sqlite3

from dbloupe.engines.sqlite.dialect import DIALECT

# SQLite runs inside this process, so a query's memory is the server's. The heap limit covers all sessions together.
MAX_VALUE_BYTES = 64_000_000
MAX_HEAP_BYTES = 512_000_000

_READS = frozenset({sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE})
_WRITES = frozenset({sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE})
_CODE_LOADERS = frozenset({"load_extension", "fts3_tokenizer"})
# Opening a virtual table prepares writes to these, and never runs them. The read-only open stops any that does run.
_PREPARED_BY_VIRTUAL_TABLES = ("sqlite_master", "_node", "_rowid", "_parent")


def lock_down(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA query_only = ON")
    database.execute(f"PRAGMA hard_heap_limit = {MAX_HEAP_BYTES}")
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    database.set_authorizer(_authorize)


def _authorize(action: int, first: str | None, second: str | None, *where: str | None) -> int:
    if action == sqlite3.SQLITE_FUNCTION:
        allowed = second not in _CODE_LOADERS
    elif action == sqlite3.SQLITE_PRAGMA:
        takes_argument = DIALECT.pragmas.get(str(first).lower())
        allowed = takes_argument is not None and (takes_argument or second is None)
    else:
        allowed = action in _READS or (action in _WRITES and str(first).endswith(_PREPARED_BY_VIRTUAL_TABLES))
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

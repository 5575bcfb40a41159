"""SQLite files, through Python's own `sqlite3`."""

from dbloupe.config.limits import parse_limit
from dbloupe.config.url import Url
from dbloupe.engines.accounts import OF_A_FILE
from dbloupe.engines.contract import Capabilities, Engine, Login, Session
from dbloupe.engines.sqlite.dialect import DIALECT
from dbloupe.engines.sqlite.session import SQLiteSession
from dbloupe.engines.sqlite.writer import SQLiteWriter
from dbloupe.engines.writer import Writer
from dbloupe.model.account import Transport


class SQLite(Engine):
    name = "sqlite"
    dialect = DIALECT
    accounts = OF_A_FILE
    hint = (
        "Dates are text: use date(), strftime() and julianday(). 7/2 is 3. Join text with ||.\n"
        'LIKE ignores ASCII case, = does not. A misspelt "name" in double quotes silently becomes a string.'
    )
    capabilities = Capabilities(own_lock="read-only open and an authorizer", object_kinds=("indexes", "triggers"))

    def __init__(self, url: Url) -> None:
        super().__init__(url)
        url.check_options({"busy_timeout"})
        # By default, long enough for another program's ordinary commit.
        self._busy_seconds = parse_limit("timeout", url.options.get("busy_timeout", 2), "busy_timeout")
        self._file = url.file

    def connect(self, login: Login) -> Session:
        return SQLiteSession(self._file, self._lock_seconds(login))

    def connect_writer(self, login: Login) -> Writer:
        return SQLiteWriter(self._file, self._lock_seconds(login))

    def transport(self, login: Login) -> Transport:
        return Transport()

    def _lock_seconds(self, login: Login) -> float:
        """SQLite cannot be interrupted while it waits."""
        return min(self._busy_seconds, login.deadline.seconds_left / 2)

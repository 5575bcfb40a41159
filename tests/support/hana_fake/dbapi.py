"""A fake of `hdbcli.dbapi`. A use that the real one would ignore or leave undefined fails an assertion here."""

import datetime
import threading
from decimal import Decimal
from itertools import islice

from tests.support.hana_fake.errors import Error
from tests.support.hana_fake.session import LOB_TYPES
from tests.support.hana_fake.text import tokenize

CONNECT_OPTIONS = {
    **dict.fromkeys(("address", "user", "password", "databaseName", "currentSchema", "locale", "distribution"), str),
    **dict.fromkeys(("sslTrustStore", "sslHostNameInCertificate", "sslSNIHostname", "compress"), str),
    **dict.fromkeys(("autocommit", "encrypt", "reconnect", "sslValidateCertificate", "disableCloudRedirect"), bool),
    **dict.fromkeys(("port", "connectTimeout"), int),
}
_TYPE_CODES = {"TINYINT": 1, "SMALLINT": 2, "INTEGER": 3, "BIGINT": 4, "DECIMAL": 5, "REAL": 6, "DOUBLE": 7}
_TYPE_CODES |= {"NVARCHAR": 11, "VARBINARY": 13, "DATE": 14, "TIME": 15, "TIMESTAMP": 16, "CLOB": 25, "NCLOB": 26}
_TYPE_CODES |= {"BLOB": 27, "BOOLEAN": 28, "SECONDDATE": 62, "ST_GEOMETRY": 74}
_BINDABLE = type(None) | bool | int | float | Decimal | str | bytes | memoryview | datetime.date | datetime.time

# The running servers, by host name. No socket is ever opened.
_servers = {}


class Connection:
    def __init__(self, **options):
        for name, value in options.items():
            assert type(value) is CONNECT_OPTIONS.get(name), f"hdbcli has no option {name} of that type"
        if options["address"] not in _servers:
            raise Error(-10709, "RTE:[89006] System call 'connect' failed")
        self._session = _servers[options["address"]].log_in(options)
        self._autocommit, self._reconnects = options.get("autocommit", True), options.get("reconnect", True)
        self._thread, self._open = threading.current_thread(), True

    def cursor(self):
        self._require_open()
        return Cursor(self)

    def commit(self):
        self._reach().end_transaction("COMMIT")

    def rollback(self):
        self._reach().end_transaction("ROLLBACK")

    def cancel(self):
        self._session.stop(139)
        return True

    def isconnected(self):
        return self._open

    def close(self):
        self._require_open()
        self._open = False
        self._session.close()

    def _require_open(self):
        assert threading.current_thread() is self._thread, "threads must not share a connection"
        if not self._open:
            raise Error(0, "Connection closed")

    def _reach(self):
        """The session, for a round trip. Only then does the driver notice that it is gone."""
        self._require_open()
        if not self._session.connected:
            if not self._reconnects:
                self.close()
                raise Error(-10807, "[89013] Socket closed by peer")
            self._session = self._session.server.new_session(self._session.schema)
        return self._session


connect = Connection


class Cursor:
    def __init__(self, connection):
        self.connection, self.description = connection, None
        self._seconds, self._fetch_size, self._tables, self._fetched = 0, 32, [], []
        self._sql = self._row = None

    def setquerytimeout(self, seconds, /):
        assert type(seconds) is int
        self._seconds = seconds

    def setfetchsize(self, rows, /):
        assert type(rows) is int
        self._fetch_size = rows

    def execute(self, operation, parameters=()):
        self._execute(operation, parameters)
        return True

    def prepare(self, operation):
        self._sql = operation
        return True

    def parameter_description(self):
        return tuple(("", 11) for token in tokenize(self._sql) if token == "?")

    def executeprepared(self, parameters=()):
        return self.execute(self._sql, parameters)

    def callproc(self, procname, parameters=()):
        assert isinstance(parameters, tuple)
        return self._execute(f"CALL {procname}({','.join('?' * len(parameters))})", parameters)

    def fetchone(self, uselob=False):
        if not self._tables:
            raise Error(0, "No result set")
        table = self._tables[0]
        if not self._fetched:
            session = self.connection._reach()
            with session.working(self._sql):
                session.server.before_fetch(session)
                self._fetched = list(islice(table.rows, self._fetch_size))
                session.server.rows_sent += len(self._fetched)
        self._row = self._fetched.pop(0) if self._fetched else None
        if self._row is None:
            return None
        cells = zip(self._row, table.columns, strict=True)
        return ResultRow([self._cell(cell, uselob and kind in LOB_TYPES) for cell, (_, kind) in cells])

    def fetchall(self):
        return list(iter(self.fetchone, None))

    def nextset(self):
        self._show(self._tables[1:])
        return True if self._tables else None

    def close(self):
        self._show([])

    def _execute(self, sql, values):
        assert isinstance(values, tuple | list)
        assert all(isinstance(value, _BINDABLE) for value in values), "hdbcli binds no such type"
        assert all(abs(value) < 2**63 for value in values if isinstance(value, int)), "an int has at most 64 bits"
        session, self._sql = self.connection._reach(), sql
        with session.working(sql, self._seconds):
            session.server.before_statement(session, sql)
            tables, outputs = session.execute(sql, values)
            if self.connection._autocommit and not tables:
                session.end_transaction("COMMIT")
        self._show(tables)
        self.rowcount = session.rows_affected
        return outputs

    def _show(self, tables):
        self._tables, self._fetched, self._row = tables, [], None
        columns = tables[0].columns if tables else ()
        self.description = tuple((name, _TYPE_CODES[kind], None, 0, 0, 0, True) for name, kind in columns) or None

    def _cell(self, value, as_lob):
        if as_lob and value is not None:
            return LOB(self, value)
        return memoryview(value) if isinstance(value, bytes) else value


class ResultRow:
    """Like the real one, it is no tuple."""

    def __init__(self, values):
        self._values = values

    def __getitem__(self, index):
        return self._values[index]

    def __len__(self):
        return len(self._values)


class LOB:
    def __init__(self, cursor, value):
        self._cursor, self._row, self._rest = cursor, cursor._row, value

    def read(self, size=None):
        assert self._cursor._row is self._row, "a LOB is valid only while its row is the current one"
        session = self._cursor.connection._reach()
        piece = self._rest[:size]
        if size and isinstance(piece, str):
            # HANA counts in UTF-16 units.
            piece = piece.encode("utf-16-le")[: 2 * size].decode("utf-16-le", "ignore") or piece[:1]
        self._rest = self._rest[len(piece) :]
        session.server.lob_units_sent += len(piece)
        return (memoryview(piece) if isinstance(piece, bytes) else piece) or None

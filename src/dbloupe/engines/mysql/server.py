"""Which server is at the other end, and the settings that a session on it needs."""

import re
from contextlib import closing
from dataclasses import dataclass

from dbloupe.engines.mysql.dialect import DIALECT, MODES_TURNED_OFF
from dbloupe.engines.mysql.options import Target
from dbloupe.engines.mysql.parameters import literal
from dbloupe.engines.mysql.tls import Mode
from dbloupe.engines.mysql.wire import Wire
from dbloupe.model.account import Encryption, Transport
from dbloupe.model.caller import Tenant
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError

# Tells apart the servers behind one address. The LIMIT overrides a server-wide sql_select_limit.
_IDENTITY = "SELECT @@hostname, @@port, @@server_id LIMIT 1"

_FACTS = """
SELECT version(), database(), @@sql_mode, @@time_zone, @@system_time_zone, @@group_concat_max_len,
       @@hostname, @@port, @@server_id LIMIT 1
"""
_SECONDS_TO_CANCEL = 5.0
_ALL_ROWS = 2**64 - 1
# MySQL's default cuts GROUP_CONCAT at 1,024 bytes. This is MariaDB's.
_LEAST_GROUP_CONCAT_BYTES = 2**20
_CHECKED = {Mode.VERIFY_CA: Encryption.AUTHORITY_ONLY, Mode.VERIFY_IDENTITY: Encryption.VERIFIED}
_TLS_FIX = "Give the server a certificate, and put ssl-mode=VERIFY_IDENTITY in the URL. ssl-ca names its authority."


@dataclass(frozen=True)
class Server:
    is_mariadb: bool
    version: tuple[int, ...]
    database: str | None
    identity: list[str]
    # The zone in which TIMESTAMP values are shown.
    zone: str
    _fixed_settings: str

    @classmethod
    def behind(cls, wire: Wire, deadline: Deadline) -> "Server":
        [(version, database, sql_mode, zone, system_zone, concat_bytes, *identity)] = wire.ask(_FACTS, deadline)
        modes = ",".join(mode for mode in sql_mode.split(",") if mode not in MODES_TURNED_OFF)
        settings = (
            f"sql_mode = {literal(modes)}, time_zone = {literal(zone)}, autocommit = 1,"
            f" group_concat_max_len = {max(int(concat_bytes), _LEAST_GROUP_CONCAT_BYTES)}"
        )
        numbers = tuple(map(int, re.findall(r"\d+", version)[:3]))
        shown_zone = system_zone if zone == "SYSTEM" else zone
        return cls("mariadb" in version.lower(), numbers, database or None, identity, shown_zone, settings)

    @property
    def description(self) -> str:
        return f"{'MariaDB' if self.is_mariadb else 'MySQL'} {'.'.join(map(str, self.version))}"

    def is_mysql_from(self, *version: int) -> bool:
        return not self.is_mariadb and self.version >= version

    def end_session(self, wire: Wire, target: Target) -> None:
        """The whole connection, since KILL QUERY is lost when it comes just before the query."""
        patience = Deadline(_SECONDS_TO_CANCEL)
        with closing(Wire(target, patience)) as second:
            # Behind a load balancer, the same id on another server is someone else's session.
            if second.ask(_IDENTITY, patience) != [self.identity]:
                raise LoupeError(ErrorKind.CONNECTION, "the connection that was to stop it reached another server")
            try:
                second.send(f"KILL {wire.id:d}", patience)
            except LoupeError as error:
                # Any other answer means that the session has ended already.
                if error.kind in {ErrorKind.CONNECTION, ErrorKind.TIMEOUT}:
                    raise
        wire.hang_up()

    def settings(self, deadline: Deadline, enough_rows: int | None, *, writable: bool = False) -> str:
        """The whole session is read-only, since DDL would end a read-only transaction and then run."""
        has_new_name = self.version >= ((11, 1) if self.is_mariadb else (5, 7, 20))
        read_only = "transaction_read_only" if has_new_name else "tx_read_only"
        milliseconds = deadline.milliseconds_left
        timeout = (
            f"max_statement_time = {milliseconds / 1000}" if self.is_mariadb else f"max_execution_time = {milliseconds}"
        )
        return (
            f"SET NAMES utf8mb4, SESSION {read_only} = {int(not writable)}, {self._fixed_settings}, {timeout},"
            f" sql_select_limit = {min(enough_rows or _ALL_ROWS, _ALL_ROWS)}"
        )


def enter(tenant: Tenant, wire: Wire, deadline: Deadline) -> None:
    """The role comes first, since it may be what opens the database."""
    if tenant.role:
        wire.send(f"SET ROLE {DIALECT.quote(tenant.role)}", deadline)
    wire.send(f"USE {DIALECT.quote(tenant.schema)}", deadline)


def transport_to(target: Target, deadline: Deadline) -> Transport:
    is_encrypted = target.tls_mode >= Mode.REQUIRED
    if target.tls_mode is Mode.PREFERRED:
        with closing(Wire(target, deadline)) as wire:
            is_encrypted = any(cipher for _, cipher in wire.ask("SHOW SESSION STATUS LIKE 'Ssl_cipher'", deadline))
    encryption = _CHECKED.get(target.tls_mode, Encryption.UNVERIFIED) if is_encrypted else Encryption.NONE
    return Transport(None if target.socket else target.host, encryption, _TLS_FIX)

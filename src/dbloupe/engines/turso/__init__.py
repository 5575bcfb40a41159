"""Turso and libSQL servers, through the Hrana protocol over HTTP."""

from dbloupe.config.url import Url
from dbloupe.engines.contract import Capabilities, Login, Session
from dbloupe.engines.http.address import HTTP_OPTIONS, Address
from dbloupe.engines.http.transport import transport_to
from dbloupe.engines.sqlite import SQLite
from dbloupe.engines.sqlite.remote_engine import RemoteSQLite
from dbloupe.engines.turso.accounts import ACCOUNTS
from dbloupe.model.account import Transport
from dbloupe.model.errors import SettingsError


class Turso(RemoteSQLite):
    name = "turso"
    accounts = ACCOUNTS
    hint = (
        "SQLite's SQL. Dates are text: use date() and strftime(). 7/2 is 3. Join text with ||.\n"
        "Every row scanned is billed, so filter on indexed columns and add a LIMIT."
    )
    capabilities = Capabilities(
        own_lock="the server's verdict on the compiled statement, and a rollback",
        object_kinds=SQLite.capabilities.object_kinds,
        # The protocol has no cancel. Whether a disconnect ends the work is up to each server.
        stops_on_server=False,
    )
    default_port = 443

    def __init__(self, url: Url) -> None:
        super().__init__(url)
        url.check_options(HTTP_OPTIONS)
        if len(url.hosts) != 1 or url.path:
            raise SettingsError(f"the URL reads {url.scheme}://host or {url.scheme}://host:port, with no path")
        self._address = Address.of(url, url.hosts[0])
        if not self._address.tls and not url.hosts[0].port:
            raise SettingsError(f"without TLS the URL needs a port, as in {url.scheme}://localhost:8080?tls=false")

    def connect(self, login: Login) -> Session:
        # Loads the HTTP library, which checking a URL has no need of.
        from dbloupe.engines.turso.session import TursoSession

        return TursoSession(self._address, login)

    def transport(self, login: Login) -> Transport:
        return transport_to(self._address)

"""CamusDB, through its HTTP API."""

from typing import TYPE_CHECKING

from dbloupe.config.url import Url
from dbloupe.engines.camusdb.accounts import ACCOUNTS
from dbloupe.engines.camusdb.dialect import DIALECT
from dbloupe.engines.camusdb.endpoints import Endpoints
from dbloupe.engines.camusdb.plans import MODES
from dbloupe.engines.camusdb.shared_token import SharedToken
from dbloupe.engines.contract import Capabilities, Engine, Login
from dbloupe.engines.http.address import HTTP_OPTIONS, Address
from dbloupe.engines.http.transport import transport_to
from dbloupe.engines.writer import Writer
from dbloupe.model.account import Transport
from dbloupe.model.errors import SettingsError

if TYPE_CHECKING:
    from dbloupe.engines.camusdb.session import CamusDBSession


class CamusDB(Engine):
    name = "camusdb"
    dialect = DIALECT
    accounts = ACCOUNTS
    hint = (
        "Quote names with `backticks`; \"x\" is a string. Types are strict (5 = '5' fails), so CAST. Alias with AS.\n"
        "No COUNT(DISTINCT), FULL JOIN or information_schema. db.table reads another database, one in a statement."
    )
    capabilities = Capabilities(
        own_lock="a read-only transaction that is never committed, one statement to a request",
        object_kinds=("databases", "branches", "indexes", "sequences"),
        plan_modes=tuple(MODES),
    )
    default_port = 5095

    def __init__(self, url: Url) -> None:
        super().__init__(url)
        url.check_options((*HTTP_OPTIONS, "token_lifetime"))
        if not url.hosts or "/" in url.path:
            raise SettingsError("a CamusDB URL reads camusdb://user@host:5095/database, with commas between hosts")
        lifetime = url.options.get("token_lifetime", "600")
        if not (lifetime.isdecimal() and len(lifetime) < 10 and int(lifetime)):
            raise SettingsError("the URL option token_lifetime must be a whole number of seconds, above 0")
        self._endpoints = Endpoints([Address.of(url, host, self.default_port) for host in url.hosts])
        self._token = SharedToken(int(lifetime))

    def connect(self, login: Login) -> "CamusDBSession":
        from dbloupe.engines.camusdb.node import Node
        from dbloupe.engines.camusdb.session import CamusDBSession

        addresses = self._endpoints.addresses
        if login.password:
            for address in addresses:
                address.check_secret_may_travel()
        # A silent endpoint must leave time to try the others.
        seconds = login.deadline.seconds_left / len(addresses)
        nodes = {address: Node(address, seconds, self.url.user, login, self._token) for address in addresses}
        return CamusDBSession(nodes, self._endpoints, self.url.database, login.deadline)

    def connect_writer(self, login: Login) -> Writer:
        from dbloupe.engines.camusdb.writer import CamusDBWriter

        return CamusDBWriter(self.connect(login))

    def transport(self, login: Login) -> Transport:
        """The endpoints share their options, so one beyond this machine speaks for all."""
        return transport_to(min(self._endpoints.addresses, key=lambda address: address.is_loopback))

"""Trino, through the `trino` client."""

from dbloupe.config.url import Url
from dbloupe.engines.contract import Capabilities, Engine, Login, Session
from dbloupe.engines.http.transport import transport_to
from dbloupe.engines.trino.accounts import ACCOUNTS
from dbloupe.engines.trino.dialect import DIALECT
from dbloupe.engines.trino.options import DEFAULT_PORT, read_options
from dbloupe.engines.trino.plans import MODES
from dbloupe.model.account import Transport


class Trino(Engine):
    name = "trino"
    dialect = DIALECT
    extra = "trino"
    accounts = ACCOUNTS
    hint = (
        "Tables are catalog.schema.table. Types are strict: write DATE '2026-01-31' or CAST(:day AS date). 7/2 is 3.\n"
        "No ILIKE or ::, and OFFSET stands before LIMIT. There are no keys or indexes: filter on partition columns."
    )
    capabilities = Capabilities(
        own_lock="a read-only transaction that is never committed, one statement to a request",
        object_kinds=("catalogs", "schemas"),
        plan_modes=MODES,
    )
    default_port = DEFAULT_PORT

    def __init__(self, url: Url) -> None:
        super().__init__(url)
        self._options = read_options(url)

    def connect(self, login: Login) -> Session:
        from dbloupe.engines.trino.session import TrinoSession

        return TrinoSession(self._options, login)

    def transport(self, login: Login) -> Transport:
        return transport_to(self._options.address)
